//===- Matrices.cpp - The topos ops that factorize and solve --------------===//

#include "Interpreter/Topos/Kernels.h"
#include "topos/Dialect/Ops.h"
#include "topos/Support/Interrupts.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

using namespace mlir;
using namespace topos;

namespace {
template <typename T>
class Matrix {
public:
  Matrix(int64_t rows, int64_t columns)
      : rows(rows), columns(columns), entries(rows * columns) {}

  /// The matrix at `position` of a batch.
  Matrix(const Tensor &batch, int64_t position)
      : Matrix(batch.getShape().end()[-2], batch.getShape().back()) {
    llvm::copy(
        batch.getValues<T>().slice(position * entries.size(), entries.size()),
        entries.begin());
  }

  static Matrix identity(int64_t rows, int64_t columns) {
    Matrix result(rows, columns);
    for (int64_t i = 0; i < columns; ++i)
      result(i, i) = 1;
    return result;
  }

  T &operator()(int64_t row, int64_t column) {
    return entries[row * columns + column];
  }

  void store(const Tensor &batch, int64_t position) const {
    llvm::copy(entries, &batch.getValues<T>()[position * entries.size()]);
  }

  int64_t rows, columns;
  std::vector<T> entries;
};
} // namespace

/// The sum of `term(i)`, from the first term on.
template <typename Term>
static auto sum(int64_t count, Term term) {
  auto total = term(0);
  for (int64_t i = 1; i < count; ++i)
    total = total + term(i);
  return total;
}

/// The largest magnitude of `entry(i)`, or NaN if there is one.
template <typename Entry>
static auto findScale(int64_t count, Entry entry) {
  decltype(entry(0)) scale = 0;
  for (int64_t i = 0; i < count && !std::isnan(scale); ++i)
    if (auto size = std::abs(entry(i)); !(size <= scale))
      scale = size;
  return scale;
}

//===----------------------------------------------------------------------===//
// Elimination
//===----------------------------------------------------------------------===//

/// Solves in place with the lower triangle of `entry(row, column)`, or else
/// with its upper one from the last row up.
template <typename T, typename Entry>
static void substitute(Entry entry, bool isLower, bool hasUnitDiagonal,
                       Matrix<T> &x) {
  auto row = [&](int64_t step) { return isLower ? step : x.rows - 1 - step; };
  for (int64_t i = 0; i < x.rows && !isInterrupted(); ++i) {
    for (int64_t j = 0; j < i; ++j)
      for (int64_t c = 0; c < x.columns; ++c)
        x(row(i), c) = x(row(i), c) - entry(row(i), row(j)) * x(row(j), c);
    if (!hasUnitDiagonal)
      for (int64_t c = 0; c < x.columns; ++c)
        x(row(i), c) = x(row(i), c) / entry(row(i), row(i));
  }
}

template <typename T>
static Matrix<T> cholesky(Matrix<T> a) {
  Matrix<T> l(a.rows, a.rows);
  bool isDefinite = true;
  for (int64_t i = 0; i < a.rows && !isInterrupted(); ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      T rest = a(i, j);
      for (int64_t k = 0; k < j; ++k)
        rest = rest - l(i, k) * l(j, k);
      l(i, j) = j < i ? rest / l(j, j) : std::sqrt(rest);
    }
    isDefinite &= l(i, i) > 0;
  }
  for (int64_t i = 0; i < a.rows && !isDefinite; ++i)
    std::fill_n(&l(i, 0), i + 1, std::numeric_limits<T>::quiet_NaN());
  return l;
}

/// Leaves the factors in `a`, and returns the order of its rows.
template <typename T>
static std::vector<int32_t> eliminate(Matrix<T> &a) {
  std::vector<int32_t> order(a.rows);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t j = 0; j < a.rows && !isInterrupted(); ++j) {
    int64_t pivot = j;
    for (int64_t i = j + 1; i < a.rows; ++i)
      if (std::abs(a(i, j)) > std::abs(a(pivot, j)))
        pivot = i;
    std::swap(order[j], order[pivot]);
    for (int64_t c = 0; c < a.columns; ++c)
      std::swap(a(j, c), a(pivot, c));
    for (int64_t i = j + 1; i < a.rows; ++i) {
      a(i, j) = a(i, j) / (a(j, j) == 0 ? 1 : a(j, j));
      for (int64_t c = j + 1; c < a.columns; ++c)
        a(i, c) = a(i, c) - a(i, j) * a(j, c);
    }
  }
  return order;
}

template <typename T>
static Matrix<T> solve(Matrix<T> a, Matrix<T> b, bool isTransposed) {
  std::vector<int32_t> order = eliminate(a);
  auto entry = [&](int64_t i, int64_t j) {
    return isTransposed ? a(j, i) : a(i, j);
  };
  Matrix<T> x = b;
  for (int64_t i = 0; i < b.rows && !isTransposed; ++i)
    std::copy_n(&b(order[i], 0), b.columns, &x(i, 0));
  substitute(entry, /*isLower=*/true, /*hasUnitDiagonal=*/!isTransposed, x);
  substitute(entry, /*isLower=*/false, /*hasUnitDiagonal=*/isTransposed, x);
  if (!isTransposed)
    return x;
  for (int64_t i = 0; i < b.rows; ++i)
    for (int64_t c = 0; c < b.columns; ++c)
      b(order[i], c) = 0 + x(i, c);
  return b;
}

//===----------------------------------------------------------------------===//
// Reflections
//===----------------------------------------------------------------------===//

/// Multiplies `a` by I - tau · v · vᵀ from the left.
template <typename T>
static void reflect(Matrix<T> &a, const T *v, T tau) {
  for (int64_t c = 0; c < a.columns; ++c) {
    T along = sum(a.rows, [&](int64_t i) { return v[i] * a(i, c); });
    for (int64_t i = 0; i < a.rows; ++i)
      a(i, c) = a(i, c) - tau * v[i] * along;
  }
}

/// Returns Q and R.
template <typename T>
static std::pair<Matrix<T>, Matrix<T>> qr(Matrix<T> a) {
  int64_t m = a.rows, n = a.columns;
  Matrix<T> normals(n, m);
  std::vector<T> taus(n);
  for (int64_t j = 0; j < n && !isInterrupted(); ++j) {
    T scale = findScale(m - j, [&](int64_t i) { return a(j + i, j); });
    scale = scale == 0 ? 1 : scale;
    T alpha = a(j, j), head = alpha / scale;
    T tail = sum(m, [&](int64_t i) {
      T x = i > j ? a(i, j) / scale : 0;
      return x * x;
    });
    T norm = scale * std::sqrt(head * head + tail);
    T beta = alpha < 0 ? norm : -norm;
    taus[j] = tail == 0 ? 0 : (beta - alpha) / beta;
    normals(j, j) = 1;
    for (int64_t i = j + 1; i < m; ++i)
      normals(j, i) = a(i, j) / (tail == 0 ? 1 : alpha - beta);
    reflect(a, &normals(j, 0), taus[j]);
  }

  Matrix<T> q = Matrix<T>::identity(m, n), r(n, n);
  for (int64_t j = n - 1; j >= 0 && !isInterrupted(); --j) {
    reflect(q, &normals(j, 0), taus[j]);
    std::copy_n(&a(j, j), n - j, &r(j, j));
  }
  return {q, r};
}

//===----------------------------------------------------------------------===//
// Rotations
//===----------------------------------------------------------------------===//

/// Rotates each pair of `seats` that face each other, to make their entry of
/// `a` zero. Returns whether any of those was more than `least`.
template <typename T>
static bool rotatePairs(Matrix<T> &a, Matrix<T> &vectors,
                        ArrayRef<int64_t> seats, T least) {
  struct Rotation {
    void apply(T &x, T &y) const {
      std::tie(x, y) = std::pair(cosine * x - sine * y, sine * x + cosine * y);
    }
    int64_t p, q;
    T cosine, sine;
  };
  std::vector<Rotation> rotations;
  bool hasRotated = false;
  for (auto [p, q] : llvm::zip(seats, seats.drop_front(seats.size() / 2))) {
    T tangent = 0;
    if (std::abs(a(p, q)) > least) {
      T theta = (a(q, q) - a(p, p)) / (a(p, q) * 2);
      tangent = 1 / (std::abs(theta) + std::sqrt(theta * theta + 1));
      tangent = theta < 0 ? -tangent : tangent;
      hasRotated = true;
    }
    T cosine = 1 / std::sqrt(tangent * tangent + 1);
    rotations.push_back({p, q, cosine, tangent * cosine});
  }
  for (const Rotation &rotation : rotations)
    for (int64_t c = 0; c < a.rows; ++c)
      rotation.apply(a(rotation.p, c), a(rotation.q, c));
  for (const Rotation &rotation : rotations) {
    for (Matrix<T> *x : {&a, &vectors})
      for (int64_t i = 0; i < x->rows; ++i)
        rotation.apply((*x)(i, rotation.p), (*x)(i, rotation.q));
    a(rotation.p, rotation.q) = a(rotation.q, rotation.p) = 0;
  }
  return hasRotated;
}

/// Returns the values as one row, and the vectors.
template <typename T>
static std::pair<Matrix<T>, Matrix<T>> eigh(Matrix<T> given) {
  int64_t n = given.rows, half = (n + 1) / 2;
  Matrix<T> a(2 * half, 2 * half);
  for (int64_t i = 0; i < n; ++i)
    for (int64_t j = 0; j < n; ++j)
      a(i, j) = given(i, j) / 2 + given(j, i) / 2;
  T scale =
      findScale(a.entries.size(), [&](int64_t i) { return a.entries[i]; });

  // As at a tournament, the first stays and the others move round the table.
  Matrix<T> basis = Matrix<T>::identity(2 * half, 2 * half);
  std::vector<int64_t> seats(2 * half);
  std::iota(seats.begin(), seats.end(), 0);
  bool hasRotated = true;
  for (int sweep = 0; hasRotated && sweep < EighOp::kMostSweeps; ++sweep) {
    hasRotated = false;
    for (int64_t round = 1; round < 2 * half && !isInterrupted(); ++round) {
      hasRotated |= rotatePairs<T>(a, basis, seats,
                                   scale * std::numeric_limits<T>::epsilon());
      auto far = seats.begin() + half;
      std::reverse(far, seats.end());
      std::rotate(seats.begin() + 1, seats.end() - 1, seats.end());
      std::reverse(far, seats.end());
    }
  }

  // This is NaN unless all entries were finite, and otherwise makes -0 into +0.
  T poison = scale - scale;
  seats.resize(n);
  if (!std::isnan(poison))
    llvm::sort(seats, [&](int64_t p, int64_t q) {
      return std::pair(a(p, p), p) < std::pair(a(q, q), q);
    });
  Matrix<T> values(1, n), vectors(n, n);
  for (int64_t j = 0; j < n; ++j) {
    int64_t p = seats[j], largest = 0;
    for (int64_t i = 1; i < n; ++i)
      if (std::abs(basis(i, p)) > std::abs(basis(largest, p)))
        largest = i;
    values(0, j) = a(p, p) + poison;
    for (int64_t i = 0; i < n; ++i)
      vectors(i, j) =
          (basis(largest, p) < 0 ? -basis(i, p) : basis(i, p)) + poison;
  }
  return {values, vectors};
}

template <typename T>
static void compute(Operation *op, ArrayRef<Tensor> x, ArrayRef<Tensor> y,
                    int64_t position) {
  Matrix<T> a(x[0], position);
  if (isa<CholeskyOp>(op)) {
    cholesky(a).store(y[0], position);
  } else if (isa<LuOp>(op)) {
    llvm::copy(eliminate(a), &y[1].getValues<int32_t>()[position * a.rows]);
    a.store(y[0], position);
  } else if (auto lower = dyn_cast<SolveLowerOp>(op)) {
    Matrix<T> b(x[1], position);
    substitute(std::ref(a), /*isLower=*/true, lower.getUnitDiagonal(), b);
    b.store(y[0], position);
  } else if (auto system = dyn_cast<SolveOp>(op)) {
    solve(a, {x[1], position}, system.getTransposed()).store(y[0], position);
  } else {
    auto [first, second] = isa<QrOp>(op) ? qr(a) : eigh(a);
    first.store(y[0], position);
    second.store(y[1], position);
  }
}

void interpreter::computeMatrixOp(Operation *op, ArrayRef<Tensor> operands,
                                  ArrayRef<Tensor> results) {
  bool isDouble = operands[0].getElementType() == ElementType::F64;
  for (int64_t position :
       llvm::seq(llvm::product_of(operands[0].getShape().drop_back(2))))
    (isDouble ? compute<double> : compute<float>)(op, operands, results,
                                                  position);
}
