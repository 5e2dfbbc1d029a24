// Moves squares of vectors between a tensor and the points of Winograd's transform. A filter is a tensor of one tile.
#pragma once

#include "winograd_transforms.h"

namespace winograd {

// The part of a tensor that one tile covers, which may overhang the tensor's edges.
struct Window {
  long start, strides[3];  // In floats.
  unsigned inside[3];      // For each axis, a bit for each coordinate that lies inside the tensor.

  INLINE bool has(int row, int column) const { return inside[1] >> row & inside[2] >> column & 1; }
  INLINE long offset(int row, int column) const { return row * strides[1] + column * strides[2]; }
};

// The planes of a window that have a share in one point along the depth. No point has more than four.
struct Planes {
  int count = 0;
  long starts[4];
  float weights[4];

  template <class Weight>
  INLINE Planes(const Window& window, int planes, const Weight& weight_of) {
    for (int plane = 0; plane < planes; plane++) {
      if (float weight = weight_of(plane); weight != 0 && window.inside[0] >> plane & 1) {
        starts[count] = window.start + plane * window.strides[0], weights[count++] = weight;
      }
    }
  }
};

constexpr int FLAT = -1;  // The point along the depth of a filter that has only one plane.

// Transforms `size` channels of a window, and writes each point's at a distance of `point_stride` from the last one's.
template <class Transform>
void to_points(const float* tensor, const Window& window, int depth_point, long size, float* points,
               long point_stride) {
  auto transform = [&](long at, const auto& value_at) __attribute__((always_inline)) {
    transform_square<Transform>(
        [&](int row, int column) __attribute__((always_inline)) {
          return window.has(row, column) ? value_at(window.offset(row, column)) : Vector{};
        },
        [&](int row, int column, Vector value) { store(points + (row * SIDE + column) * point_stride + at, value); });
  };
  if (depth_point == FLAT) {
    for (long at = 0; at < size; at += LANES) {
      transform(at, [from = tensor + window.start + at](long offset) { return load(from + offset); });
    }
    return;
  }
  Planes planes(window, Transform::From, [&](int plane) { return COEFFICIENTS<Transform>.of[plane][depth_point]; });
  if (!planes.count) {
    for (int point = 0; point < POINTS; point++) fill_floats(points + point * point_stride, 0, size);
    return;
  }
  constexpr int Most = Transform::From < 4 ? Transform::From : 4;
  Vector weights[Most];
  const float* starts[Most];
  UNROLL for (int i = 0; i < Most; i++) {
    weights[i] = filled(i < planes.count ? planes.weights[i] : 0),
    starts[i] = tensor + planes.starts[i < planes.count ? i : 0];
  }
  for (long at = 0; at < size; at += LANES) {
    transform(at, [&](long offset) __attribute__((always_inline)) {
      Vector sum = weights[0] * load(starts[0] + at + offset);
      UNROLL for (int i = 1; i < Most; i++) sum += weights[i] * load(starts[i] + at + offset);
      return sum;
    });
  }
}

// Does the reverse of `to_points`. The first point along the depth reaches every plane, so it stores, and the rest add.
template <class Transform>
void from_points(float* tensor, const Window& window, int depth_point, long size, const float* points,
                 long point_stride) {
  constexpr int To = Transform::To;
  bool is_flat = depth_point == FLAT;
  Planes planes(window, is_flat ? 1 : To,
                [&](int plane) { return is_flat ? 1 : COEFFICIENTS<Transform>.of[depth_point][plane]; });
  for (long at = 0; at < size; at += LANES) {
    Vector square[To][To];
    transform_square<Transform>(
        [&](int row, int column) { return load(points + (row * SIDE + column) * point_stride + at); },
        [&](int row, int column, Vector value) { square[row][column] = value; });
    for (int plane = 0; plane < planes.count; plane++) {
      Vector weight = filled(planes.weights[plane]);
      UNROLL for (int row = 0; row < To; row++) {
        UNROLL for (int column = 0; column < To; column++) {
          if (!window.has(row, column)) continue;
          float* to = tensor + planes.starts[plane] + window.offset(row, column) + at;
          store(to, depth_point > 0 ? load(to) + weight * square[row][column] : weight * square[row][column]);
        }
      }
    }
  }
}

// Asks for a flat window's memory ahead of its use, since the CPU cannot guess the jumps between its rows. The rest of
// an input's columns come with the neighbouring tiles.
template <int Side>
INLINE void prefetch(const float* tensor, const Window& window, long size) {
  for (int row = 0; row < Side; row++) {
    for (int column = Side == SIDE; column < Side - (Side == SIDE); column++) {
      const float* from = tensor + window.start + window.offset(row, column);
      for (long at = 0; at < size; at += 16) __builtin_prefetch(from + at, 0, 2);
    }
  }
}

}  // namespace winograd
