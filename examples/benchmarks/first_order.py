"""The first-order tasks of examples/gradbench, as programs that evaluate or differentiate one made-up input."""

from measure import HERE

# The input `x` and the function `f` of it, for the size `n`.
TASKS = {
    "det": "let x = numbers (n * n) 1 let f x = primal x n",
    "gmm": """let points = rows n 6 1 and x = (numbers 4 2, rows 4 6 3, rows 4 6 4, rows 4 15 5)
              let f (alpha, mu, q, l) = objective 6 4 n points 0 1.0 alpha mu q l""",
    "llsq": "let x = numbers 32 1 let f x = primal x n",
    "lse": "let x = numbers n 1 let f = primal",
    "lstm": """let x = (rows 4 32 1, rows 3 8 2) and state = rows 4 8 3 and sequence = rows n 8 4
               let f (main, extra) = objective main extra state sequence""",
    "ode": "let x = numbers 10 1 let f x = (primal x n).(9)",
}

INPUTS = """
let n = int_of_string Sys.argv.(1)
let numbers count seed = Array.init count (fun i -> sin (float ((i + seed) * (i + seed))))
let rows count width seed = Array.init count (fun i -> numbers width (seed + 7 * i))
"""

MAIN = """
let timed f =
  let began = Sys.time () in
  let result = f x in
  let seconds = Sys.time () - began in
  Array.iter print (flatten result);
  print seconds

let () = match Sys.argv.(2) with "value" -> timed f | "gradient" -> timed (grad f) | _ -> timed ignore
"""


def program(name: str) -> str:
    """Its arguments are the size, and `value`, `gradient` or `nothing`."""
    definitions, _ = (HERE.parent / "gradbench" / f"{name}.nab").read_text(encoding="utf-8").split("(* ---- check")
    return definitions + INPUTS + TASKS[name] + MAIN
