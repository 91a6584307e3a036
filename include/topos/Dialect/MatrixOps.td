//===- MatrixOps.td - Factorizations and solvers -----------*- tablegen -*-===//
//
// Each takes matrices of f32 or f64 in its last two axes, after any batch axes.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_DIALECT_MATRIXOPS_TD
#define TOPOS_DIALECT_MATRIXOPS_TD

include "topos/Dialect/OpBase.td"

def Topos_MatrixTensor : Topos_TensorOf<[F32, F64], "f32 or f64">;

class Topos_FactorizationOp<string mnemonic> : Topos_Op<mnemonic> {
  let arguments = (ins Topos_MatrixTensor:$input);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type(results)";
}

def Topos_CholeskyOp : Topos_FactorizationOp<"cholesky"> {
  let summary = "Cholesky factor";
  let description = [{
    The lower triangular L with L · Lᵀ = A, where A is the symmetric matrix that
    has the lower triangle of `input`. If A is not positive definite, the whole
    lower triangle of L is NaN.

    ```mlir
    %l = topos.cholesky %a : tensor<3x3xf32> -> tensor<3x3xf32>
    ```
  }];
  let results = (outs Topos_MatrixTensor:$result);
}

def Topos_LuOp : Topos_FactorizationOp<"lu"> {
  let summary = "LU factors, with partial pivoting";
  let description = [{
    Row i of L · U is row `order[i]` of the square `input`. `factors` holds U, and
    below its diagonal L, whose own diagonal is 1. Each pivot is the first of the
    largest in its column. A singular matrix has a 0 on the diagonal of U.

    ```mlir
    %factors, %order = topos.lu %a : tensor<3x3xf32> -> tensor<3x3xf32>, tensor<3xi32>
    ```
  }];
  let results = (outs Topos_MatrixTensor:$factors, TensorOf<[I32]>:$order);
}

def Topos_QrOp : Topos_FactorizationOp<"qr"> {
  let summary = "QR factors";
  let description = [{
    For [rows, columns] with no fewer rows, gives Q of that shape, whose columns
    are orthonormal, and the square upper triangular R with Q · R = `input`. The
    signs are those of LAPACK's Householder reflections.

    ```mlir
    %q, %r = topos.qr %a : tensor<4x3xf32> -> tensor<4x3xf32>, tensor<3x3xf32>
    ```
  }];
  let results = (outs Topos_MatrixTensor:$q, Topos_MatrixTensor:$r);
}

def Topos_EighOp : Topos_FactorizationOp<"eigh"> {
  let summary = "Eigenvalues and eigenvectors of a symmetric matrix";
  let description = [{
    Those of (A + Aᵀ) / 2, by Jacobi's rotations. The `values` ascend. Each column
    of `vectors` has length 1, and the first of its largest entries is positive.
    If an entry of A is not finite, all are NaN.

    ```mlir
    %values, %vectors = topos.eigh %a : tensor<3x3xf32> -> tensor<3xf32>, tensor<3x3xf32>
    ```
  }];
  let results = (outs Topos_MatrixTensor:$values, Topos_MatrixTensor:$vectors);
  let publicDeclarations = [{
    /// Far more sweeps over all pairs than any matrix is known to need.
    static constexpr int kMostSweeps = 60;
  }];
}

class Topos_SolverOp<string mnemonic, dag flags> : Topos_Op<mnemonic> {
  let arguments = !con((ins Topos_MatrixTensor:$matrix, Topos_MatrixTensor:$rhs),
                       flags);
  let results = (outs Topos_MatrixTensor:$result);
  let assemblyFormat = Topos_Format<"operands">.text;
}

def Topos_SolveLowerOp
    : Topos_SolverOp<"solve_lower", (ins Topos_Flag:$unit_diagonal)> {
  let summary = "Solves a lower triangular system";
  let description = [{
    The X with L · X = `rhs`, where L is the lower triangle of `matrix`, or that
    with a diagonal of 1. Row i of X is row i of `rhs`, less L[i, j] · X[j] for each
    earlier j in turn, over L[i, i]. For an upper triangle, reverse the axes.

    ```mlir
    %x = topos.solve_lower %l, %b : tensor<3x3xf32>, tensor<3x2xf32> -> tensor<3x2xf32>
    ```
  }];
}

def Topos_SolveOp : Topos_SolverOp<"solve", (ins Topos_Flag:$transposed)> {
  let summary = "Solves a square system";
  let description = [{
    The X with A · X = `rhs`, or with Aᵀ · X = `rhs`, from the `topos.lu` of A. The
    solves of one matrix share those factors, and so do their derivatives. A
    singular matrix gives infinities or NaN.

    ```mlir
    %x = topos.solve %a, %b : tensor<3x3xf32>, tensor<3x2xf32> -> tensor<3x2xf32>
    ```
  }];
}

#endif // TOPOS_DIALECT_MATRIXOPS_TD
