// The steps of a round that are not matrix products, for both devices. step(row, team) does one
// row, a node or an edge. team.each(width, body) calls body(c, V{}) over the channels, and team.sum
// adds up what it gives. Team::kEdgesInFlight is how many edges' loads are worth issuing together.
// Steps that read edges have an alignment(), as in core/graph/terms.h.
#pragma once

#include "core/common/block.h"
#include "core/graph/edges.h"
#include "core/simd/sigmoid.h"

namespace hk::HK_TARGET {

template <class V, class S>
struct Weighted {
  S weight;
  V value;
};

// Calls use(edge, fetch(edge)) for each edge of a star. Only `use` may store.
template <class Team, class Fetch, class Use>
HK_FN void visit(const Star& star, const Fetch& fetch, const Use& use) {
  constexpr int kBatch = Team::kEdgesInFlight;
  HK_ROLLED
  for (int64_t first = 0; first < star.degree; first += kBatch) {
    Edge edges[kBatch];
    decltype(fetch(Edge{})) fetched[kBatch];
    // The last edge repeats, as a branch here would keep the loads from overlapping.
    HK_UNROLL
    for (int k = 0; k < kBatch; ++k)
      edges[k] = star[k ? lesser(first + k, star.degree - 1) : first];
    HK_UNROLL
    for (int k = 0; k < kBatch; ++k) fetched[k] = fetch(edges[k]);
    HK_UNROLL
    for (int k = 0; k < kBatch; ++k)
      if (k == 0 || first + k < star.degree) use(edges[k], fetched[k]);
  }
}

// The sum of weights[edge] * the lanes at place(edge).
template <class V, class Team, class Place>
HK_FN V weighted_sum(const Star& star, const Scalar<V>* weights, const Place& place) {
  V total{};
  visit<Team>(
      star,
      [&](const Edge& edge) {
        return Weighted<V, Scalar<V>>{weights[edge.id], load<V>(place(edge))};
      },
      [&](const Edge&, const auto& in) { total = total + in.value * in.weight; });
  return total;
}

// m_vw = A_vw [n_v, n_w, e_vw], before the edges are projected.
template <class S>
struct Messages {
  Edges graph;
  const S* adjacency;
  Block<S> nodes, edges;
};

// A row is a receiver. It fills the first two thirds of `summed`.
template <class S>
struct SumMessages {
  Messages<S> in;
  Block<S> summed, edge_sums;

  template <class Team>
  HK_FN void operator()(int64_t node, const Team& team) const {
    const Star star = in.graph.star(Side::receiver, node);
    team.each(in.nodes.columns, [&](int64_t c, auto lanes) {
      using V = decltype(lanes);
      const V own = load<V>(in.nodes[node] + c);
      V from_own{}, from_senders{};
      visit<Team>(
          star,
          [&](const Edge& edge) {
            return Weighted<V, S>{in.adjacency[edge.id], load<V>(in.nodes[edge.other] + c)};
          },
          [&](const Edge&, const auto& sender) {
            from_own = from_own + own * sender.weight;
            from_senders = from_senders + sender.value * sender.weight;
          });
      store(summed[node] + c, from_own);
      store(summed[node] + in.nodes.columns + c, from_senders);
    });
    team.each(in.edges.columns, [&](int64_t c, auto lanes) {
      const auto place = [&](const Edge& edge) { return in.edges[edge.id] + c; };
      store(edge_sums[node] + c, weighted_sum<decltype(lanes), Team>(star, in.adjacency, place));
    });
  }
  uintptr_t alignment() const { return alignment_of(in.nodes, in.edges, summed, edge_sums); }
};

// A row is an edge. With `of_logits` it gives the gradient of the logit of A. Either gradient may
// have another share, from where A or its logit is used again.
template <class S>
struct AdjacencyGrad {
  Messages<S> in;
  Block<S> summed_grad, edge_sums_grad;
  S* out;
  bool of_logits = false;
  const S *adjacency_share = nullptr, *logits_share = nullptr;

  template <class Team>
  HK_FN void operator()(int64_t id, const Team& team) const {
    const Edge edge = in.graph[id];
    const S *by_summed = summed_grad[edge.own], *by_edge_sum = edge_sums_grad[edge.own];
    const int64_t width = in.nodes.columns;
    S total = team.sum(in.edges.columns, [&](int64_t c, auto lanes) {
      return load<decltype(lanes)>(by_edge_sum + c) * load<decltype(lanes)>(in.edges[id] + c);
    });
    total += team.sum(width, [&](int64_t c, auto lanes) {
      using V = decltype(lanes);
      return load<V>(by_summed + c) * load<V>(in.nodes[edge.own] + c) +
             load<V>(by_summed + width + c) * load<V>(in.nodes[edge.other] + c);
    });
    if (team.rank != 0) return;
    if (adjacency_share) total += adjacency_share[id];
    if (of_logits) total *= in.adjacency[id] * (1 - in.adjacency[id]);
    out[id] = logits_share ? total + logits_share[id] : total;
  }
  uintptr_t alignment() const {
    return alignment_of(in.nodes, in.edges, summed_grad, edge_sums_grad);
  }
};

// A row is a node, and `out` the gradient of n.
template <class S>
struct NodesGrad {
  Edges graph;
  const S* adjacency;
  Block<S> summed_grad, out;

  template <class Team>
  HK_FN void operator()(int64_t node, const Team& team) const {
    const Star into = graph.star(Side::receiver, node), from = graph.star(Side::sender, node);
    team.each(out.columns, [&](int64_t c, auto lanes) {
      using V = decltype(lanes);
      const auto own = [&](const Edge&) { return summed_grad[node] + c; };
      const auto sent = [&](const Edge& edge) { return summed_grad[edge.other] + out.columns + c; };
      store(out[node] + c, weighted_sum<V, Team>(into, adjacency, own) +
                               weighted_sum<V, Team>(from, adjacency, sent));
    });
  }
  uintptr_t alignment() const { return alignment_of(summed_grad, out); }
};

// A row is an edge, and `out` the gradient of e through the messages of all rounds.
template <class S>
struct EdgesGrad {
  Edges graph;
  Block<S> adjacencies, edge_sums_grad, out;  // a row of the first for each round

  template <class Team>
  HK_FN void operator()(int64_t id, const Team& team) const {
    const int64_t receiver = graph[id].own;
    team.each(out.columns, [&](int64_t c, auto total) {
      HK_ROLLED
      for (int64_t round = 0; round < adjacencies.rows; ++round) {
        total =
            total + load<decltype(total)>(edge_sums_grad[round * graph.receivers + receiver] + c) *
                        adjacencies[round][id];
      }
      store(out[id] + c, total);
    });
  }
  uintptr_t alignment() const { return alignment_of(edge_sums_grad, out); }
};

// A row is a node. From the gradient of the link's first layer, p_v + q_w + gate_vw (p'_v + q'_w +
// e_vw), it finds those of the terms. Without gates there are only p and q.
template <class S>
struct TermsGrad {
  NodesGrad<S> nodes;  // done here too, which saves a launch
  Block<S> first_grad, receivers, senders;
  const S* gates = nullptr;
  Block<S> gated, edge_term;  // p' beside q'; and e, which is added to if it `adds`
  bool adds = false;

  template <class V>
  struct Fetched {
    V grad, edge_term;
    S gate;
  };

  template <Side kSide, class Team>
  HK_FN void sum_side(int64_t node, const Team& team) const {
    constexpr bool kReceives = kSide == Side::receiver;
    const Star star = nodes.graph.star(kSide, node);
    team.each(first_grad.columns, [&](int64_t c, auto lanes) {
      using V = decltype(lanes);
      V plain{}, with_gates{};
      visit<Team>(
          star,
          [&](const Edge& edge) {
            return Fetched<V>{load<V>(first_grad[edge.id] + c),
                              kReceives && adds ? load<V>(edge_term[edge.id] + c) : V{},
                              gates ? gates[edge.id] : 0};
          },
          [&](const Edge& edge, const Fetched<V>& in) {
            plain = plain + in.grad, with_gates = with_gates + in.grad * in.gate;
            if (kReceives && gates) store(edge_term[edge.id] + c, in.edge_term + in.grad * in.gate);
          });
      store((kReceives ? receivers[node] : senders[node]) + c, plain);
      if (gates) store(gated[node] + (kReceives ? 0 : first_grad.columns) + c, with_gates);
    });
  }

  template <class Team>
  HK_FN void operator()(int64_t node, const Team& team) const {
    sum_side<Side::receiver>(node, team);
    sum_side<Side::sender>(node, team);
    nodes(node, team);
  }
  uintptr_t alignment() const {
    return nodes.alignment() | alignment_of(first_grad, receivers, senders, gated, edge_term);
  }
};

// A GRU's gates at each node, in torch's order: reset, update, candidate. `from_input` is activated
// in place, and `from_state` gets its bias in place.
template <class S>
struct Gates {
  Block<S> from_input, from_state;
};

// A row is a node.
template <class S>
struct Gru {
  Gates<S> gates;
  const S *bias_ih, *bias_hh;
  Block<S> states, out;

  template <class Team>
  HK_FN void operator()(int64_t node, const Team& team) const {
    const int64_t width = out.columns;
    S *input = gates.from_input[node], *state = gates.from_state[node];
    team.each(width, [&](int64_t c, auto lanes) {
      using V = decltype(lanes);
      V from_input[3], from_state[3];
      HK_UNROLL
      for (int k = 0; k < 3; ++k) {
        from_input[k] = load<V>(input + k * width + c) + load<V>(bias_ih + k * width + c);
        from_state[k] = load<V>(state + k * width + c) + load<V>(bias_hh + k * width + c);
      }
      const V before = load<V>(states[node] + c);
      const V reset = sigmoid(from_input[0] + from_state[0]);
      const V update = sigmoid(from_input[1] + from_state[1]);
      const V candidate = tangent_h(from_input[2] + reset * from_state[2]);
      store(input + c, reset);
      store(input + width + c, update);
      store(input + 2 * width + c, candidate);
      store(state + 2 * width + c, from_state[2]);
      store(out[node] + c, candidate + update * (before - candidate));
    });
  }
};

// A row is a node. `states_grad`, which may be `grad` itself, lacks the share of `from_state`.
template <class S>
struct GruGrad {
  Gates<S> gates, gates_grad;
  Block<S> states, grad, states_grad;

  template <class Team>
  HK_FN void operator()(int64_t node, const Team& team) const {
    const int64_t width = grad.columns;
    const S* input = gates.from_input[node];
    S *by_input = gates_grad.from_input[node], *by_state = gates_grad.from_state[node];
    team.each(width, [&](int64_t c, auto lanes) {
      using V = decltype(lanes);
      const V reset = load<V>(input + c), update = load<V>(input + width + c);
      const V candidate = load<V>(input + 2 * width + c), by_out = load<V>(grad[node] + c);
      const V from_state = load<V>(gates.from_state[node] + 2 * width + c);
      const V by_candidate = by_out * (1 - update) * (1 - candidate * candidate);
      const V by_gates[] = {
          by_candidate * from_state * reset * (1 - reset),
          by_out * (load<V>(states[node] + c) - candidate) * update * (1 - update), by_candidate};
      HK_UNROLL
      for (int k = 0; k < 3; ++k) {
        store(by_input + k * width + c, by_gates[k]);
        store(by_state + k * width + c, k == 2 ? by_candidate * reset : by_gates[k]);
      }
      store(states_grad[node] + c, by_out * update);
    });
  }
};

// Several small copies as one step. A row is one of any target.
template <class S>
class Copies {
 public:
  // The sum of `count` blocks like `source`, each `spacing` values after the one before.
  void add(Block<S> target, Block<S> source, int64_t count = 1, int64_t spacing = 0) {
    rows += target.rows, widest = greater(widest, target.columns);
    copies_[count_++] = {target, source.data, source.stride, count, spacing};
  }
  // Each row gets one value: its own of `values`, or else `constant`.
  void fill(Block<S> target, S constant, S* values = nullptr) {
    add(target, Block<S>::of(values, target.rows, 1), 0);
    copies_[count_ - 1].constant = constant;
  }

  template <class Team>
  HK_FN void operator()(int64_t row, const Team& team) const {
    int index = 0;
    while (row >= copies_[index].target.rows) row -= copies_[index++].target.rows;
    const Copy copy = copies_[index];
    const S start = copy.source && copy.count == 0 ? copy.source[row] : copy.constant;
    team.each(copy.target.columns, [&](int64_t c, auto lanes) {
      auto total = splat<decltype(lanes)>(start);
      for (int64_t k = 0; k < copy.count; ++k)
        total += load<decltype(lanes)>(copy.source + k * copy.spacing + row * copy.stride + c);
      store(copy.target[row] + c, total);
    });
  }

  int64_t rows = 0, widest = 0;

 private:
  struct Copy {
    Block<S> target;
    const S* source;
    int64_t stride, count, spacing;
    S constant = 0;
  };
  Copy copies_[13];
  int count_ = 0;
};

}  // namespace hk::HK_TARGET
