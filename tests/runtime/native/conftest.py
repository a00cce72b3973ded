import pytest
from support import stage

from nablam.cli.verify import Outcome
from nablam.lang.diagnostics import Error
from nablam.runtime import interpreter, native
from nablam.runtime.machine import Machine


@pytest.fixture(autouse=True)
def _needs_a_compiler(c_compiler):
    pass


class Built:
    """A program that is compiled once, and run on either back end with any arguments."""

    def __init__(self, text, options=None, **settings):
        self.program = stage(text, **(options or {}))
        self.machine = Machine(**settings)
        self.execution = native.Execution(self.program, self.machine)

    def native(self, *arguments):
        return self._outcome(self.execution, arguments)

    def interpreted(self, *arguments, program=None):
        """With no ration of memory, which AddressSanitizer could not live on."""
        return self._outcome(lambda: interpreter.run(program or self.program, self.machine), arguments)

    def agreed(self, *arguments):
        """The outcome, which must be the interpreter's to the letter: output, message, place and hint."""
        got, wanted = self.native(*arguments), self.interpreted(*arguments)
        assert (got.output, str(got.error)) == (wanted.output, str(wanted.error)), arguments
        return got

    def _outcome(self, run, arguments):
        pieces = []
        self.machine.write, self.machine.arguments = pieces.append, ["test.nab", *map(str, arguments)]
        try:
            run()
        except Error as error:
            return Outcome("".join(pieces), error)
        return Outcome("".join(pieces), None)


@pytest.fixture
def build():
    return Built
