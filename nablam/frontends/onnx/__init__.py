"""ONNX models as Nablam programs."""
