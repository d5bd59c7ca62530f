// BLAS for f32 and f64; docs/blas.md has the rules. A vector has rank 1 and a matrix rank 2, with
// any strides. The operands of a call have one dtype and one device, and results are written in
// place. Each call launches on `stream`, or else on the device's default stream, and does not wait.
#pragma once

#include <cstdint>
#include <optional>

#include "kiln/device.hpp"
#include "kiln/export.h"
#include "kiln/tensor.hpp"

namespace kiln::blas {

using OptionalStream = std::optional<Stream>;

/// The half of a matrix that holds its values. The other half may hold anything.
enum class Triangle : std::uint8_t { lower, upper };
/// A unit diagonal is taken to be 1, whatever it holds.
enum class Diagonal : std::uint8_t { stored, unit };
/// Where the square matrix `a` stands in a product.
enum class Side : std::uint8_t { left, right };

/// A view of a matrix with its axes swapped. It takes the place of BLAS's `trans` arguments.
KILN_API Tensor transposed(const Tensor& a);

// Vectors

/// y = alpha x + y
KILN_API void axpy(double alpha, const Tensor& x, const Tensor& y,
                   const OptionalStream& stream = {});
/// x = alpha x
KILN_API void scal(double alpha, const Tensor& x, const OptionalStream& stream = {});
/// y = x
KILN_API void copy(const Tensor& x, const Tensor& y, const OptionalStream& stream = {});
/// x, y = y, x
KILN_API void swap(const Tensor& x, const Tensor& y, const OptionalStream& stream = {});
/// x, y = c x + s y, c y - s x
KILN_API void rot(const Tensor& x, const Tensor& y, double c, double s,
                  const OptionalStream& stream = {});

// These four return a new tensor of rank 0.
KILN_API Tensor dot(const Tensor& x, const Tensor& y, const OptionalStream& stream = {});
/// The Euclidean norm, with no overflow or underflow on the way.
KILN_API Tensor nrm2(const Tensor& x, const OptionalStream& stream = {});
KILN_API Tensor asum(const Tensor& x, const OptionalStream& stream = {});
/// The i64 position, from 0, of the first NaN or else the first largest magnitude; 0 if x is empty.
KILN_API Tensor iamax(const Tensor& x, const OptionalStream& stream = {});

// A matrix and vectors

/// y = alpha a x + beta y
KILN_API void gemv(double alpha, const Tensor& a, const Tensor& x, double beta, const Tensor& y,
                   const OptionalStream& stream = {});
/// a = alpha x y' + a
KILN_API void ger(double alpha, const Tensor& x, const Tensor& y, const Tensor& a,
                  const OptionalStream& stream = {});
/// y = alpha a x + beta y, for a symmetric a
KILN_API void symv(Triangle triangle, double alpha, const Tensor& a, const Tensor& x, double beta,
                   const Tensor& y, const OptionalStream& stream = {});
/// x = a x, for a triangular a
KILN_API void trmv(Triangle triangle, Diagonal diagonal, const Tensor& a, const Tensor& x,
                   const OptionalStream& stream = {});
/// x = inverse(a) x, for a triangular a
KILN_API void trsv(Triangle triangle, Diagonal diagonal, const Tensor& a, const Tensor& x,
                   const OptionalStream& stream = {});

// Matrices

/// c = alpha a b + beta c
KILN_API void gemm(double alpha, const Tensor& a, const Tensor& b, double beta, const Tensor& c,
                   const OptionalStream& stream = {});
/// c = alpha a b + beta c, or alpha b a + beta c, for a symmetric a
KILN_API void symm(Side side, Triangle triangle, double alpha, const Tensor& a, const Tensor& b,
                   double beta, const Tensor& c, const OptionalStream& stream = {});
/// c = alpha a a' + beta c, in one triangle of c
KILN_API void syrk(Triangle triangle, double alpha, const Tensor& a, double beta, const Tensor& c,
                   const OptionalStream& stream = {});
/// b = alpha a b, or alpha b a, for a triangular a
KILN_API void trmm(Side side, Triangle triangle, Diagonal diagonal, double alpha, const Tensor& a,
                   const Tensor& b, const OptionalStream& stream = {});
/// b = alpha inverse(a) b, or alpha b inverse(a), for a triangular a
KILN_API void trsm(Side side, Triangle triangle, Diagonal diagonal, double alpha, const Tensor& a,
                   const Tensor& b, const OptionalStream& stream = {});

}  // namespace kiln::blas
