#!/bin/sh
# Reads the StableHLO of a JAX function, and writes it in upstream's dialects.
exec iree-opt --pass-pipeline='builtin.module(
    iree-stablehlo-input-transformation-pipeline,
    one-shot-bufferize{dialect-filter=iree_linalg_ext allow-unknown-ops copy-before-write
                       unknown-type-conversion=identity-layout-map},
    func.func(iree-linalg-ext-to-loops))' "$@"
