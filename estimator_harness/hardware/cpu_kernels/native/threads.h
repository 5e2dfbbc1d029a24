// Runs the tasks of one operation on a pool of threads. TensorFlow's C interface gives no access to its own pool.
//
// Which thread takes a task depends on timing. No result may depend on it, so tasks never add to the same memory.
#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memory.h"

#define ATOMIC_LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define ATOMIC_ADD(place, term) __atomic_add_fetch(&(place), term, __ATOMIC_SEQ_CST)

// Several tasks for each thread keep all of them busy when one is held up, as by the input pipeline.
constexpr long TASKS_PER_THREAD = 4;

class Pool {
 public:
  typedef void (*Work)(const void* context, long task);

  // Runs the tasks on this thread and the workers. Operations take turns, since each can use all the cores.
  void run(long threads, long tasks, Work work, const void* context) {
    pthread_mutex_lock(&turn_);
    while (workers_ < threads - 1 && start_worker()) workers_++;
    work_ = work, context_ = context, tasks_ = unfinished_ = tasks;
    ATOMIC_ADD(unclaimed_, tasks);
    if (ATOMIC_LOAD(sleepers_)) syscall(SYS_futex, &unclaimed_, FUTEX_WAKE_PRIVATE, smaller(threads, tasks) - 1);
    while (run_a_task()) {
    }
    while (ATOMIC_LOAD(unfinished_)) sched_yield();
    pthread_mutex_unlock(&turn_);
  }

 private:
  // The next operation usually starts within this many looks, which is sooner than a sleeping thread wakes.
  static constexpr int LOOKS_BEFORE_SLEEP = 300;

  bool start_worker() {
    sigset_t all, before;  // Signals are left to the threads that Python knows.
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool has_started = !pthread_create(&thread, nullptr, [](void* pool) { return ((Pool*)pool)->serve(); }, this);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return has_started;
  }

  void* serve() {
    for (;;) {
      for (int looks = 0; looks < LOOKS_BEFORE_SLEEP; looks++) {
        while (run_a_task()) looks = 0;
        sched_yield();
      }
      ATOMIC_ADD(sleepers_, 1);
      syscall(SYS_futex, &unclaimed_, FUTEX_WAIT_PRIVATE, 0, nullptr);
      ATOMIC_ADD(sleepers_, -1);
    }
  }

  bool run_a_task() {
    for (int left = ATOMIC_LOAD(unclaimed_); left > 0;) {
      if (__atomic_compare_exchange_n(&unclaimed_, &left, left - 1, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
        work_(context_, tasks_ - left);  // These stay as they are until every claimed task has finished.
        ATOMIC_ADD(unfinished_, -1);
        return true;
      }
    }
    return false;
  }

  pthread_mutex_t turn_ = PTHREAD_MUTEX_INITIALIZER;
  Work work_ = nullptr;
  const void* context_ = nullptr;
  long workers_ = 0, tasks_ = 0;
  int unclaimed_ = 0, unfinished_ = 0, sleepers_ = 0;
};

inline Pool pool;

// Calls `work(task)` for each task from 0 to `tasks` - 1. A task may call this again only with one thread.
template <class Work>
void for_tasks(long threads, long tasks, const Work& work) {
  if (threads > 1 && tasks > 1) {
    return pool.run(threads, tasks, [](const void* context, long task) { (*(const Work*)context)(task); }, &work);
  }
  for (long task = 0; task < tasks; task++) work(task);
}

// Returns into how many parts to cut `count` items, of which each means work on about `floats` floats.
inline long parts_for(long threads, long count, long floats) {
  constexpr long FLOATS_WORTH_A_TASK = 16384;
  long most = threads > 1 ? TASKS_PER_THREAD * threads : 1;
  return larger(1, smaller(smaller(most, count), count * floats / FLOATS_WORTH_A_TASK));
}

// Calls `work(part, first, end)` for each of `parts` nearly equal ranges of the items.
template <class Work>
void for_ranges(long threads, long parts, long count, const Work& work) {
  for_tasks(threads, parts, [&](long part) { work(part, count * part / parts, count * (part + 1) / parts); });
}

// The terms of a sum over arrays, of which each task writes one. The first term is the result's own memory.
class Terms {
 public:
  Terms(float* sum, long size, long count) : sum_(sum), size_(size), count_(count), others_((count - 1) * size) {}

  float* operator[](long term) const { return term ? others_.floats + (term - 1) * size_ : sum_; }

  void add_up(long threads) const {
    if (count_ == 1) return;
    for_ranges(threads, parts_for(threads, size_, count_), size_, [&](long, long first, long end) {
      for_vectors(end - first, [&](long at, long count) {
        Vector total{};
        for (long term = 0; term < count_; term++) total += load((*this)[term] + first + at, count);
        store(sum_ + first + at, total, count);
      });
    });
  }

 private:
  float* sum_;
  long size_, count_;
  Buffer others_;
};
