#!/bin/sh
# Reads a PyTorch function in the torch dialect, and writes it in upstream's dialects.
# The middle is torch-backend-to-linalg-on-tensors-backend-pipeline, less its last pass, which
# would refuse the calls that keep a custom rule.
exec torch-mlir-opt --pass-pipeline='builtin.module(
    torchdynamo-export-to-torch-backend-pipeline,
    func.func(torch-restructure-non-constant-axes, torch-fuse-quantized-ops,
              convert-torch-to-tmtensor, canonicalize, convert-torch-to-linalg, canonicalize,
              convert-torch-to-scf, convert-torch-to-arith, convert-torch-to-tensor),
    convert-torch-conversion-to-mlprogram,
    func.func(memref-expand, canonicalize, resolve-shaped-type-result-dims, cse),
    torch-func-backend-type-conversion,
    func.func(canonicalize, torch-finalizing-backend-type-conversion),
    func.func(tm-tensor-bufferize, tm-tensor-to-loops),
    symbol-dce)' "$@"
