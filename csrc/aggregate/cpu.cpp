// The sums run on graph/loops.h. Normalisation touches one value an edge, a receiver at a time.
#include "graph/loops.h"

#include "aggregate/math.h"

namespace hk::HK_TARGET {

void run(const Device& device, const NormalizeWeights& args) {
  with_compute_type(args.dtype, [&](auto scalar) {
    using S = decltype(scalar);
    using Weights = StarWeights<S, OneThread>;
    const Hubs hubs = hubs_of(args.edges, Side::receiver);
    const PieceScratch<WeightSummary<S>> scratch(device, hubs, args.heads);
    WeightSummary<S>* summaries = scratch.data();
    parallel_for_stars(
        hubs, 8 * args.heads,
        [&](const Star& star, int64_t) {
          for (int head = 0; head < args.heads; ++head) {
            const Weights weights{args, star, head};
            weights.finish(weights.summarize().total);
          }
          return 1;
        },
        [&](const Star& star, int64_t piece) {
          for (int head = 0; head < args.heads; ++head)
            summaries[piece * args.heads + head] = Weights{args, star, head}.summarize();
        });
    parallel_for_pieces(hubs, [&](const Star& star, int64_t piece) {
      for (int head = 0; head < args.heads; ++head)
        Weights{args, star, head}.finish_piece(hubs, piece, summaries);
    });
  });
}

}  // namespace hk::HK_TARGET
