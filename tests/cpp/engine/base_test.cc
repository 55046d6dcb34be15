#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <thread>

#include "base/thread_pool.h"
#include "base/weight.h"

namespace oarlock {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Sizes, RefuseOverflowAndNegativeExtents) {
  EXPECT_THROW(element_count(Shape{1LL << 40, 1LL << 40}), Error);
  EXPECT_THROW(element_count(Shape{2, -1}), Error);
  EXPECT_THROW(element_count(Shape{0, INT64_MAX}), Error);
  EXPECT_EQ(element_count(Shape{3, 0, 2}), 0);
}

TEST(Memory, RefusesMoreThanTheMachineHas) {
  EXPECT_THAT([] { allocate(1LL << 50); }, ThrowsMessage<Error>(HasSubstr("no room")));
}

TEST(Memory, PoolReusesADroppedBlock) {
  BufferPool pool;
  const std::byte* first = pool.take(1 << 20).get();
  EXPECT_EQ(pool.take(1 << 19).get(), first);
  EXPECT_EQ(pool.release(), 1 << 20);
}

TEST(Float16, EveryValueSurvivesFloat32) {
  for (int bits = 0; bits < 0x10000; ++bits) {
    Float16 half{};
    half.bits = static_cast<uint16_t>(bits);
    if (std::isnan(static_cast<float>(half))) continue;
    ASSERT_EQ(Float16(static_cast<float>(half)).bits, bits);
  }
  EXPECT_EQ(static_cast<float>(Float16(2049.f)), 2048.f);
  EXPECT_EQ(static_cast<float>(Float16(2051.f)), 2052.f);
}

TEST(Lod, MustFitItsTensor) {
  check_lod({{0, 2}, {0, 3, 5}}, {5, 1});
  EXPECT_THAT([] { check_lod({{0, 3, 6}}, {5, 1}); }, ThrowsMessage<Error>(HasSubstr("has 5 rows")));
  EXPECT_THAT([] { check_lod({{3, 2}}, {5, 1}); }, ThrowsMessage<Error>(HasSubstr("not lengths")));
}

TEST(Weight, ReadsItsFirstSourceNoMoreOnceDetached) {
  int reads = 0;
  const Weight weight(DType::kInt32, {2}, [&] { return Tensor::of<int32_t>({++reads, 7}); });
  weight.detach();
  EXPECT_THAT(weight.tensor().to_vector<int>(), testing::ElementsAre(1, 7));
  EXPECT_EQ(reads, 1);
}

TEST(ThreadPool, ConcurrentCallersEachRunEveryTaskOnce) {
  const auto call = [] {
    for (int round = 0; round < 500; ++round) {
      std::vector<std::atomic<int>> runs(37);
      parallel_for(4, 37, [&](int64_t task, int) { ++runs[task]; });
      for (const auto& count : runs) ASSERT_EQ(count, 1);
    }
  };
  std::thread other(call);
  call();
  other.join();
}

}  // namespace
}  // namespace oarlock
