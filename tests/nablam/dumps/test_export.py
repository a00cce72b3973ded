import json
import math
import operator
from pathlib import Path

PRIMITIVES = {"*.": operator.mul, "+.": operator.add, "sin": math.sin, "string_of_float": repr}


def exported(command, *words):
    def refuse(name):
        raise ValueError(f"{name} is not JSON")

    return json.loads(command("dump", "--json", *words).out, parse_constant=refuse)


def test_a_tool_can_run_the_ir(command):
    """This reads only what docs/dumps.md describes."""
    (stage,) = exported(command, "layers.nab", "--after", "defun", "--only", "scale")["stages"]
    assert [function["name"] for function in stage["ir"]["functions"]] == ["scale"]
    ir = exported(command, "layers.nab", "--after", "defun")["stages"][0]["ir"]
    bodies = {function["id"]: function["body"] for function in ir["functions"]}

    def run(block, arguments, outer):
        values = outer | {p["id"]: value for p, value in zip(block["parameters"], arguments, strict=True)}

        def atom(a):
            return values[a["var"]] if "var" in a else a["const"]

        for binding in block["bindings"]:
            arguments = list(map(atom, binding["arguments"]))
            match binding["operator"]:
                case {"kind": "Prim", "name": name}:
                    value = PRIMITIVES[name](*arguments)
                case {"kind": "Call", "function": function}:
                    value = run(bodies[function], arguments, {})
                case {"kind": "Construct", "tag": tag}:
                    value = tag, arguments
                case {"kind": "Match", "tags": tags}:
                    tag, fields = arguments[0]
                    value = run(binding["blocks"][tags.index(tag)], fields, values)
            values[binding["target"]["id"]] = value
        return atom(block["result"])

    (loss,) = [function for function in ir["functions"] if function["name"] == "loss"]
    assert run(loss["body"], [0.25], {}) == math.sin(0.5)


def test_the_document(command):
    document = exported(command, "layers.nab", "--backend", "c")
    assert (document["format"], document["version"]) == ("nablam-stages", 1)
    stages = {stage["name"]: stage for stage in document["stages"]}
    assert list(stages) == command("dump", "layers.nab", "--list", "--backend", "c").out.split()
    assert [name for name, stage in stages.items() if stage["ir"] is None] == ["parse", "mono", "derive", "c"]
    assert command("dump", "layers.nab", "--after", "lift").out.endswith(stages["lift"]["text"])
    functions = {function["name"]: function for function in stages["lift"]["ir"]["functions"]}
    span = functions["scale"]["body"]["bindings"][0]["span"]
    assert document["sources"][span["source"]]["text"][span["start"] : span["end"]] == "a * x"
    assert functions["loss_fun"]["body"]["parameters"][1]["type"] == ["->", "float", "float"]


def test_floats_that_json_lacks_are_spelt(command):
    Path("odd.nab").write_text("for i = 1 to 2 do print (float i * (1.0 / 0.0)) done")
    assert '{"const": "inf", "type": "float"}' in json.dumps(exported(command, "odd.nab", "--after", "final"))


def test_version_1_has_no_loop_that_carries_values(command):
    Path("loop.nab").write_text("print (for i = 1 to Array.length Sys.argv with total = 0 do total + i done)")
    stages = exported(command, "loop.nab")["stages"]
    assert " with total = 0 do" in stages[-1]["text"]
    assert '"Loop"' not in json.dumps(stages) and '"Define"' not in json.dumps(stages[-1])
