// The shapes of tensors, and how one is broadcast to another.
#pragma once

#include "vectors.h"

constexpr int MOST_AXES = 12;

struct Shape {
  int rank = 0;
  long sides[MOST_AXES] = {};

  long size() const {
    long size = 1;
    for (int axis = 0; axis < rank; axis++) size *= sides[axis];
    return size;
  }

  // Returns the side of an axis that is counted from the last, which is 0. Axes before the first have a side of 1.
  long from_end(int axis) const { return axis < rank ? sides[rank - 1 - axis] : 1; }

  bool operator==(const Shape&) const = default;

  // Widens this shape to hold another, as NumPy does, and returns false if they do not fit together.
  bool broadcast_with(const Shape& other) {
    Shape both = {(int)larger(rank, other.rank)};
    for (int axis = 0; axis < both.rank; axis++) {
      long own = from_end(axis), its = other.from_end(axis);
      if (own != its && own != 1 && its != 1) return false;
      both.sides[both.rank - 1 - axis] = own == 1 ? its : own;
    }
    *this = both;
    return true;
  }
};

// Finds the elements of a tensor that is broadcast to a shape with at least one element.
class Broadcast {
 public:
  Broadcast() = default;

  // Neighbouring axes are joined if the tensor is repeated along both or along neither. The last axis comes first.
  Broadcast(const Shape& own, const Shape& whole) {
    for (long axis = 0, stride = 1; axis < whole.rank; stride *= own.from_end(axis++)) {
      long side = whole.from_end(axis);
      bool is_repeated = own.from_end(axis) == 1;
      if (side == 1) continue;
      if (axes_ && is_repeated == !strides_[axes_ - 1])
        sides_[axes_ - 1] *= side;
      else
        sides_[axes_] = side, strides_[axes_++] = is_repeated ? 0 : stride;
    }
    if (!axes_) sides_[0] = 1, strides_[axes_++] = 1;
  }

  bool is_whole() const { return axes_ == 1 && strides_[0]; }

  // Returns after how many elements the whole tensor repeats, or 0 if it is repeated in any other way.
  long period() const { return axes_ == 1 && !strides_[0] ? 1 : axes_ == 2 && strides_[0] ? sides_[0] : 0; }

  long source_of(long index) const {
    long source = 0;
    for (int axis = 0; axis < axes_; index /= sides_[axis++]) source += index % sides_[axis] * strides_[axis];
    return source;
  }

  // Writes `count` elements from `first` on. Up to a vector more may be written.
  void gather(float* to, const float* from, long first, long count) const {
    const long side = sides_[0], stride = strides_[0], outer_stride = axes_ > 1 ? strides_[1] : 0;
    for (long done = 0; done < count;) {  // Each round goes to the end of the second axis.
      long skipped = (first + done) % side, runs = axes_ > 1 ? sides_[1] - (first + done) / side % sides_[1] : 1;
      for (const float* start = from + source_of(first + done - skipped); runs-- && done < count;
           start += outer_stride) {
        long run = smaller(count - done, side - skipped);
        const float* source = start + skipped * stride;
        for_vectors(run, [=](long at, long lanes) {
          store(to + done + at, stride ? load(source + at, lanes) : filled(*source));
        });
        done += run, skipped = 0;
      }
    }
  }

 private:
  int axes_ = 0;
  long sides_[MOST_AXES], strides_[MOST_AXES];
};
