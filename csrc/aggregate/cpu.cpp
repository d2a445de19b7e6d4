// The sums run on graph/loops.h. Normalisation touches one value an edge, a receiver at a time.
#include "graph/loops.h"

#include "aggregate/math.h"

namespace hk::HK_TARGET {
namespace {

struct OneThread {
  static constexpr int rank = 0, size = 1;
  template <class S>
  S sum(S value) const {
    return value;
  }
  template <class S>
  S max(S value) const {
    return value;
  }
};

}  // namespace

void run(const Device&, const NormalizeWeights& args) {
  with_compute_type(args.dtype, [&](auto scalar) {
    parallel_for_nodes(args.edges, Side::receiver, 8 * args.heads, [&](int64_t begin, int64_t end) {
      for (int64_t node = begin; node < end; ++node) {
        const Star star = args.edges.star(Side::receiver, node);
        for (int head = 0; head < args.heads; ++head) {
          normalize_star<decltype(scalar)>(args, star, head, OneThread{});
        }
      }
    });
  });
}

}  // namespace hk::HK_TARGET
