// Attention on CUDA (see args.h). A team of 4 to 32 neighbouring lanes owns one head at a node, or
// at a piece of a hub, and each lane up to four channels at a time. The team gathers four edges at
// once, and its lanes share out their logits. Bound by gathering the rows at the edges' other ends.
#include "core/graph/loops.cuh"

#include "ops/attention/math.h"

namespace hk::cuda {
namespace {

constexpr int kEdgesAtOnce = 4;

template <class T>
using WideVec = Vec<Compute<T>, lesser(4, kChunkValues<T>)>;

template <class T, class Body>
__device__ __forceinline__ void with_access(const EdgeTerms& terms, const Body& body) {
  terms.aligned ? body(WideVec<T>{}) : body(Vec<Compute<T>, 1>{});
}

// One column of a matrix, from some row on. An address takes one wide multiply-add.
template <class T>
struct Column {
  T* first;
  int64_t step;
  __device__ __forceinline__ T* at(uint32_t row) const { return first + row * step; }
};

// Its edges are known by 32-bit indices: as in the table if packed, else counted within the star.
struct Team {
  Star star;
  int head, rank, size;

  __device__ __forceinline__ uint32_t id(int k) const { return star.ids ? star.ids[k] : k; }
  __device__ __forceinline__ uint32_t other(int k) const { return star.ids ? star.others[k] : k; }

  template <class T>
  __device__ __forceinline__ Column<T> by_id(T* data, int64_t stride, int64_t c) const {
    return {data + star.first_id * stride + c, star.ids ? stride : star.id_step * stride};
  }
  template <class T>
  __device__ __forceinline__ Column<const T> by_other(const Rows& rows, int64_t c) const {
    return {rows.row<T>(star.first_other) + c, rows.stride};
  }
};

// A team's edges from the `first` on. The last repeats, as a branch would keep loads apart.
template <class T, class V>
struct EdgeBatch {
  uint32_t ids[kEdgesAtOnce], others[kEdgesAtOnce];

  __device__ __forceinline__ EdgeBatch(const Team& team, int first) {
    HK_UNROLL
    for (int turn = 0; turn < kEdgesAtOnce; ++turn) {
      const int k = lesser<int>(first + turn, int(team.star.degree) - 1);
      ids[turn] = team.id(k), others[turn] = team.other(k);
    }
  }

  template <Term kTerm>
  __device__ __forceinline__ void find_terms(const Team& team, const EdgeTerms& terms,
                                             const NodeOperands<kTerm, V>& node, int64_t c,
                                             V (&found)[kEdgesAtOnce]) const {
    const auto nodes = team.by_other<T>(terms.other, c);
    HK_UNROLL
    for (int turn = 0; turn < kEdgesAtOnce; ++turn) found[turn] = load<V>(nodes.at(others[turn]));
    if (terms.edge.data) {
      const auto edges = team.by_id(terms.edge.row<T>(0), terms.edge.stride, c);
      HK_UNROLL
      for (int turn = 0; turn < kEdgesAtOnce; ++turn)
        found[turn] = found[turn] + load<V>(edges.at(ids[turn]));
    }
    HK_UNROLL
    for (V& y : found) {
      y = V::each([&](int lane) {
        return term_value<kTerm>(node.own[lane], node.rising[lane], node.falling[lane], y[lane]);
      });
    }
  }
};

// The team's sum of values[rank % 4].
template <class S>
__device__ __forceinline__ S own_sum(const S (&values)[kEdgesAtOnce], const Team& team) {
  const auto halved = [&](S even, S odd, int bit) {
    const bool is_odd = team.rank & bit;
    return (is_odd ? odd : even) + __shfl_xor_sync(kWholeWarp, is_odd ? even : odd, bit);
  };
  S sum = halved(halved(values[0], values[1], 1), halved(values[2], values[3], 1), 2);
  for (int bit = kEdgesAtOnce; bit < team.size; bit *= 2)
    sum += __shfl_xor_sync(kWholeWarp, sum, bit);
  return sum;
}

// Step 1, for the team's first `degree` edges, which leaves the logits in the softmax's output.
// Gives the summary of the lane's share.
template <class T, class V, Term kTerm, class S = Compute<T>>
__device__ __forceinline__ LogitSummary<S> find_logits(const AttentionPass& pass, const Team& team,
                                                       int degree) {
  const EdgeSoftmax& step = pass.softmax;
  const EdgeTerms& terms = step.terms;
  const S *dropout = static_cast<const S*>(terms.dropout), *bias = static_cast<const S*>(step.bias),
          *softmax = static_cast<const S*>(step.softmax), scale = terms.scale;
  S* const output = static_cast<S*>(step.output);
  const Column<S> logits = team.by_id(output, pass.heads, team.head);
  const T* own = terms.own.row<T>(team.star.node);
  const int64_t first = team.head * terms.width, end = first + terms.width;
  auto summary = LogitSummary<S>::none();
  const int most = group_max(degree);
  HK_ROLLED
  for (int k = 0; k < most; k += kEdgesAtOnce) {
    const bool has_logit = team.rank < kEdgesAtOnce && k + team.rank < degree;
    const int64_t place = has_logit ? logits.at(team.id(k + team.rank)) - output : 0;
    const S factor = has_logit && dropout ? dropout[place] : 1,
            addend = has_logit && bias ? bias[place] : 0,
            weight = has_logit && softmax ? softmax[place] : 0;
    S sums[kEdgesAtOnce] = {};
    HK_ROLLED
    for (int64_t c = first + team.rank * kLanes<V>; c < end && k < degree;
         c += team.size * kLanes<V>) {
      V found[kEdgesAtOnce];
      EdgeBatch<T, V>(team, k).find_terms(team, terms, NodeOperands<kTerm, V>::at(terms, own, c), c,
                                          found);
      HK_UNROLL
      for (int turn = 0; turn < kEdgesAtOnce; ++turn) sums[turn] += sum_lanes(found[turn]);
    }
    const S logit = own_sum(sums, team) * scale * factor + addend;
    if (has_logit) {
      output[place] = logit;
      summary = softmax ? LogitSummary<S>{0, summary.total + weight * logit}
                        : summary + LogitSummary<S>{logit, 1};
    }
  }
  return summary;
}

// Step 2, in place, with lanes across the edges.
template <class S>
__device__ __forceinline__ void finish_softmax(const AttentionPass& pass, const Team& team,
                                               const LogitSummary<S>& summary) {
  const S* softmax = static_cast<const S*>(pass.softmax.softmax);
  S* output = static_cast<S*>(pass.softmax.output);
  const Column<S> logits = team.by_id(output, pass.heads, team.head);
  const S normalizer = summary.normalizer();
  HK_ROLLED
  for (int k = team.rank; k < team.star.degree; k += team.size) {
    S& value = *logits.at(team.id(k));
    value = softmax ? softmax[&value - output] * (value - summary.total)
                    : exponential(value - summary.offset()) * normalizer;
  }
}

// Step 3. The sum goes to `piece_row`, unless that is null.
template <class T, class V, Term kTerm, class S = Compute<T>>
__device__ __forceinline__ void sum_terms(const NodeSum& sum, int heads, const Team& team,
                                          S* piece_row) {
  const EdgeTerms& terms = sum.terms;
  const int64_t width = heads * terms.width, first = team.head * terms.width;
  const int degree = team.star.degree;
  const S scale = terms.scale;
  HK_ROLLED
  for (int64_t c = first + team.rank * kLanes<V>; c < first + terms.width;
       c += team.size * kLanes<V>) {
    const auto node = NodeOperands<kTerm, V>::at(terms, terms.own.row<T>(team.star.node), c);
    V total{};
    HK_ROLLED
    for (int k = 0; k < degree; k += kEdgesAtOnce) {
      const EdgeBatch<T, V> batch(team, k);
      const auto read = [&](const void* values) {
        const auto column = team.by_id(static_cast<const S*>(values), heads, team.head);
        return Vec<S, kEdgesAtOnce>::each([&](int turn) { return *column.at(batch.ids[turn]); });
      };
      auto weights = read(sum.weights);
      V found[kEdgesAtOnce];
      batch.find_terms(team, terms, node, c, found);
      if (terms.dropout) weights = weights * read(terms.dropout);
      HK_UNROLL
      for (int turn = 0; turn < kEdgesAtOnce; ++turn) {
        if (k + turn < degree) total = total + found[turn] * weights[turn];
      }
      if (sum.edge_output) {
        const auto shares = team.by_id(static_cast<T*>(sum.edge_output), width, c);
        HK_UNROLL
        for (int turn = 0; turn < kEdgesAtOnce; ++turn)
          store(shares.at(batch.ids[turn]), found[turn] * (weights[turn] * scale));
      }
    }
    piece_row ? store(piece_row + c, total * scale)
              : store(static_cast<T*>(sum.output) + team.star.node * width + c, total * scale);
  }
}

// Teams take the pieces, and then the first `nodes` nodes. A launch for no nodes comes first, in
// which the pieces do step 1 and stop.
template <class T>
__global__ void __launch_bounds__(kGraphThreads, 5)
    attention_kernel(AttentionPass pass, Hubs hubs, PieceResults<Compute<T>> pieces, int64_t nodes,
                     int lanes) {
  using S = Compute<T>;
  const int64_t task = quotient(global_thread(), lanes), index = quotient(task, pass.heads);
  const bool is_piece = index < hubs.pieces;
  Team team{{}, int(task - index * pass.heads), lane_index() % lanes, lanes};
  bool owned = index < hubs.pieces + nodes;
  if (owned) {
    team.star = is_piece ? hubs.piece(index) : hubs.edges.star(hubs.side, index - hubs.pieces);
    owned = is_piece ? team.star.degree > 0 : !hubs.is_hub(team.star);
  }
  if (!owned) team.star.degree = 0;

  if (pass.softmax.output) {
    const bool has_logits = owned && is_piece && nodes > 0;
    LogitSummary<S> summary;
    with_logit_term(pass.softmax.terms.term, [&](auto term) {
      with_access<T>(pass.softmax.terms, [&](auto access) {
        summary = find_logits<T, decltype(access), decltype(term)::value>(
            pass, team, has_logits ? 0 : team.star.degree);
      });
    });
    if (has_logits) {
      summary = hub_summary(hubs, team.star.node, pieces.summaries, pass.heads, team.head,
                            team.rank, lanes);
    }
    summary = summary.raised_to(group_max(summary.top, lanes));
    summary.total = group_sum(summary.total, lanes);
    if (nodes == 0) {
      if (owned && team.rank == 0) pieces.summaries[task] = summary;
      return;
    }
    sync_warp();
    finish_softmax(pass, team, summary);
    sync_warp();
  }

  HK_ROLLED
  for (int k = 0; owned && k < pass.sum_count; ++k) {
    const NodeSum& sum = pass.sums[k];
    S* piece_sums = k ? pieces.sums[1] : pieces.sums[0];  // an index would put them on the stack
    S* piece_row = is_piece ? piece_sums + index * pass.heads * sum.terms.width : nullptr;
    with_summed_term(sum.terms.term, [&](auto term) {
      with_access<T>(sum.terms, [&](auto access) {
        sum_terms<T, decltype(access), decltype(term)::value>(sum, pass.heads, team, piece_row);
      });
    });
  }
}

// Decides how the rows are read, and gives the number of reads that cover a head.
template <class T>
int64_t choose_access(EdgeTerms& terms) {
  const uintptr_t bits = row_bits<T>(terms.own, terms.other, terms.edge) |
                         address_bits(terms.coefficients) | width_bits<T>(terms.width);
  terms.aligned = bits % (kLanes<WideVec<T>> * sizeof(T)) == 0;
  return terms.aligned ? terms.width / kLanes<WideVec<T>> : terms.width;
}

template <class T>
void run_pass(const Device& device, AttentionPass pass) {
  int64_t reads = choose_access<T>(pass.softmax.terms);
  for (NodeSum& sum : pass.sums) reads = greater(reads, choose_access<T>(sum.terms));
  const int lanes = greater(kEdgesAtOnce, lanes_covering(reads));
  const Hubs hubs = hubs_of(pass.edges, pass.side);
  const PieceMemory<Compute<T>> memory(device, hubs, pass);
  const auto pieces = memory.results();
  const auto launch_for = [&](int64_t nodes) {
    launch(device, attention_kernel<T>,
           grid_covering((hubs.pieces + nodes) * pass.heads * lanes, kGraphThreads), pass, hubs,
           pieces, nodes, lanes);
  };
  if (pass.softmax.output) launch_for(0);
  launch_for(pass.edges.nodes(pass.side));
  for (int k = 0; k < pass.sum_count; ++k) {
    launch(device, combine_pieces<Sum, T>, Grid{hubs.pieces, 256}, hubs, Sum{}, pieces.sums[k],
           pass.heads * pass.sums[k].terms.width, static_cast<T*>(pass.sums[k].output));
  }
}

}  // namespace

void run(const Device& device, const AttentionPass& pass) {
  with_storage_type(pass.dtype, [&](auto stored) { run_pass<decltype(stored)>(device, pass); });
}

}  // namespace hk::cuda
