#include "models/nn/graph/onednn.hpp"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include "lib/fail.hpp"

namespace lockstep {

OneThread::OneThread() : threads_before_(omp_get_max_threads()) { omp_set_num_threads(1); }
OneThread::~OneThread() { omp_set_num_threads(threads_before_); }

void multiply(Matrix left, Matrix right, float* product) {
  const auto dim = [](std::size_t size) { return static_cast<dnnl_dim_t>(size); };
  const auto order = [](Matrix matrix) { return matrix.by_column ? 'T' : 'N'; };
  const auto stride = [&](Matrix matrix) { return dim(matrix.by_column ? matrix.rows : matrix.columns); };
  const dnnl_status_t status =
      dnnl_sgemm(order(left), order(right), dim(left.rows), dim(right.columns), dim(left.columns), 1,
                 left.data, stride(left), right.data, stride(right), 0, product, dim(right.columns));
  if (status != dnnl_success) {
    fail(ErrorCode::aborted, "oneDNN could not multiply matrices (status {})", static_cast<int>(status));
  }
}

}  // namespace lockstep
