"""ONNX models, read into Nablam's syntax tree.

    y = Relu(Add(x, b))    becomes    let y = Tensor.store (Tensor.map relu (Tensor.map2 (+) (Tensor.delay x) …)) in

`model` goes through the graph, and computes at once whatever does not depend on a weight or an input. `weights` says
which initializers are weights. `operators` and `layers` write the other nodes, on the values of `graph`.
"""
