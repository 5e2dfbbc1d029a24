// Multiplies large matrices block by block. A factor need not exist in memory, if it can write any block of itself.
#pragma once

#include "block_product.h"
#include "threads.h"

struct Settings {
  long threads;
  bool in_bfloat16;  // Whether factors may be rounded to bfloat16. Sums are always taken in float32.
};

struct Span {
  long first, size;
};

class Factor {
 public:
  // Returns a block, which is either where the matrix lies or written to `room`.
  virtual Rows<const float> block(Span rows, Span columns, Rows<float> room) const = 0;
};

// A matrix in memory, or the transpose of one.
class Matrix final : public Factor {
 public:
  Matrix(const float* data, long stride, bool is_transposed = false)
      : data_(data), stride_(stride), is_transposed_(is_transposed) {}

  Rows<const float> block(Span rows, Span columns, Rows<float> room) const override {
    if (!is_transposed_) return {data_ + rows.first * stride_ + columns.first, stride_};
    copy_transposed(room.data, room.stride, data_ + columns.first * stride_ + rows.first, stride_, columns.size,
                    rows.size);
    return {room.data, room.stride};
  }

 private:
  const float* data_;
  long stride_;
  bool is_transposed_;
};

// Tells where each row of a result belongs, if the rows do not follow one another.
class RowPlaces {
 public:
  virtual long place_of(long row) const = 0;
};

struct Product {
  const Factor& left;
  bool is_left_transposed;  // Whether `left` has a row for each term of the sums, and not for each row of the result.
  const Factor& right;
  long rows, columns, terms;
  const RowPlaces* places = nullptr;

  void compute(float* result, Settings settings) const {
    if (!rows || !columns) return;
    long work = rows * columns * larger(terms, LANES);
    long wanted = settings.threads > 1 ? smaller(TASKS_PER_THREAD * settings.threads, work / WORK_WORTH_A_TASK) : 1;
    long height = even_part(rows, MOST_ROWS, ROW_GROUP), width = even_part(columns, MOST_COLUMNS, PANEL);
    auto blocks = [&] { return parts_of(rows, height) * parts_of(columns, width); };
    // A small result with long sums, as a filter's gradient is, is shared among the threads by its terms.
    long splits = places ? 1 : larger(1, smaller(parts_of(wanted, blocks()), terms / LEAST_TERMS_OF_A_SPLIT));
    while (blocks() * splits < wanted && (height > 2 * ROW_GROUP || width > 64)) {
      if (width > 64 && (width >= height || height <= 2 * ROW_GROUP))
        width = rounded_up(width / 2, PANEL);
      else
        height = rounded_up(height / 2, ROW_GROUP);
    }
    Terms sums(result, rows * columns, splits);
    for_tasks(wanted > 1 ? settings.threads : 1, blocks() * splits, [&](long task) {
      long split = task / blocks(), across = parts_of(columns, width);
      long row = task % blocks() / across * height, column = task % across * width, term = terms * split / splits;
      compute_block({row, smaller(height, rows - row)}, {column, smaller(width, columns - column)},
                    {term, terms * (split + 1) / splits - term}, sums[split], settings.in_bfloat16);
    });
    sums.add_up(settings.threads);
  }

  // With these limits, the three blocks of a task fit the second-level cache together.
  static constexpr long MOST_ROWS = 264, MOST_COLUMNS = 256, MOST_TERMS = 192, PANEL = WIDEST_PANEL * LANES;
  static constexpr long WORK_WORTH_A_TASK = 500000, LEAST_TERMS_OF_A_SPLIT = 768;

 private:
  void compute_block(Span down, Span across, Span all_terms, float* result, bool in_bfloat16) const {
    long depth = even_part(all_terms.size, MOST_TERMS, 2 * LANES), stride = padded(across.size);
    long left_stride = padded((is_left_transposed ? down.size : depth) + LANES);  // A factor may write a vector more.
    long left_size = left_stride * (is_left_transposed ? depth : down.size);
    Rows<float> left_room = {scratch(left_size + (depth + down.size) * stride), left_stride};
    Rows<float> right_room = {left_room.data + left_size, stride};
    bool is_in_place = !places && across.size % LANES == 0;
    Rows<float> sums = {right_room.data + depth * stride, stride};
    if (is_in_place) sums = {result + down.first * columns + across.first, columns};

    for (long done = 0; done == 0 || done < all_terms.size; done += depth) {
      Span part = {all_terms.first + done, smaller(depth, all_terms.size - done)};
      auto a = is_left_transposed ? left.block(part, down, left_room) : left.block(down, part, left_room);
      auto b = right.block(part, across, right_room);
#ifdef __AVX512F__
      if (in_bfloat16) {
        if (is_left_transposed)
          pair_rows(left_room, a, part.size, down.size);
        else
          pair_columns(left_room, a, down.size, part.size);
        pair_rows(right_room, b, part.size, across.size);
        multiply_blocks<true>(as_left({left_room.data, left_stride}), {right_room.data, stride}, sums, down.size,
                              across.size, parts_of(part.size, 2), done > 0);
        continue;
      }
#endif
      if (is_left_transposed && a.stride > 64) a = moved(left_room, a, part.size, down.size);
      if (across.size % LANES || (b.stride > 64 && down.size > ROW_GROUP / 2)) {
        b = moved(right_room, b, part.size, across.size);
      }
      multiply_blocks(as_left(a), b, sums, down.size, across.size, part.size, done > 0);
    }
    for (long row = 0; row < down.size && !is_in_place; row++) {
      long place = places ? places->place_of(down.first + row) : down.first + row;
      copy_floats(result + place * columns + across.first, sums.data + row * stride, across.size);
    }
  }

  Left as_left(Rows<const float> block) const {
    return is_left_transposed ? Left{block.data, 1, block.stride} : Left{block.data, block.stride, 1};
  }

  // Copies a block to `room`, where its rows are close together and have space for whole vectors.
  static Rows<const float> moved(Rows<float> room, Rows<const float> block, long rows, long columns) {
    for (long row = 0; row < rows && block.data != room.data; row++) {
      const float* from = block.data + row * block.stride;
      for_vectors(columns, [&](long at, long count) {
        __builtin_prefetch(from + 8 * block.stride + at);
        store(room.data + row * room.stride + at, load(from + at, count));
      });
    }
    return {room.data, room.stride};
  }
};
