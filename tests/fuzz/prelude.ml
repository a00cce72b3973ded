(* What the random programs use of Nablam, in OCaml. *)

let print x = Printf.printf "%.17e\n%!" x
let relu x = if x > 0.0 then x else 0.0
let sigmoid x = 1.0 /. (1.0 +. exp (-. x))
let softplus x = max x 0.0 +. log1p (exp (-. abs_float x))
let sum a = Array.fold_left ( +. ) 0.0 a
let dot a b = sum (Array.map2 ( *. ) a b)
let norm a = sqrt (dot a a)
let logsumexp a = let top = Array.fold_left max neg_infinity a in top +. log (sum (Array.map (fun x -> exp (x -. top)) a))
let matvec m v = Array.map (dot v) m
let transpose m = Array.init (Array.length m.(0)) (fun j -> Array.map (fun row -> row.(j)) m)
let matmul a b = Array.map (matvec (transpose b)) a
let axpy a x y = Array.map2 (fun x y -> a *. x +. y) x y
let rec iterate n f x = if n = 0 then x else iterate (n - 1) f (f x)
let checkpointed_iterate = iterate
let rec carry i last step state f = if (last - i) * step < 0 then state else carry (i + step) last step (f i state) f

let rec map_value f (x : Obj.t) =
  if Obj.is_int x then x
  else if Obj.tag x = Obj.double_tag then Obj.repr (f (Obj.obj x : float) : float)
  else if Obj.tag x = Obj.double_array_tag then Obj.repr (Array.map f (Obj.obj x : float array))
  else begin
    let copy = Obj.dup x in
    for i = 0 to Obj.size x - 1 do Obj.set_field copy i (map_value f (Obj.field x i)) done;
    copy
  end

let map_floats f (x : 'a) : 'a = Obj.obj (map_value f (Obj.repr x))
let flatten x = let found = ref [] in ignore (map_floats (fun v -> found := v :: !found; v) x); Array.of_list (List.rev !found)
let unflatten shape floats = let i = ref (-1) in map_floats (fun _ -> incr i; floats.(!i)) shape

(* An int is no block, so the operand tells which arithmetic is meant. *)
let overloaded on_ints on_floats (a : 'a) (b : 'a) : 'a =
  if Obj.is_int (Obj.repr a) then Obj.magic (on_ints (Obj.magic a : int) (Obj.magic b : int) : int)
  else Obj.magic (on_floats (Obj.magic a : float) (Obj.magic b : float) : float)

let ( + ) a b = overloaded ( + ) ( +. ) a b
let ( - ) a b = overloaded ( - ) ( -. ) a b
let ( * ) a b = overloaded ( * ) ( *. ) a b
let ( / ) a b = overloaded ( / ) ( /. ) a b
let ( ~- ) a = overloaded (fun a _ -> -a) (fun a _ -> -. a) a a
let abs = abs_float

