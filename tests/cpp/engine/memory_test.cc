// What the machine and the container allow, and what goes back to them.
#include <cstring>

#include "base/blocks.h"
#include "base/platform.h"
#include "formats_testing.h"

namespace oarlock {
namespace {

using formats_testing::ScratchFolder;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int64_t kMegabyte = 1 << 20;

class SystemFiles : public testing::Test {
 protected:
  SystemFiles() {
    root_.write("proc/meminfo",
                "MemTotal: 8000 kB\nMemFree: 10 kB\nMemAvailable: 6000 kB\nHugePages_Total: 0\n"
                "SwapTotal: 2000 kB\nSwapFree: 1000 kB\n");
  }

  void write(const std::string& file, std::string_view text) const {
    root_.write("sys/fs/cgroup/" + file, text);
  }
  SystemLimits limits() const { return read_system_limits(root_.path()); }

  ScratchFolder root_;
};

TEST_F(SystemFiles, WithoutAContainerGiveTheMachine) {
  EXPECT_THAT(limits(), FieldsAre(INT32_MAX, 10000 << 10, 7000 << 10));
}

TEST_F(SystemFiles, OfVersion2GiveTheTightestGroup) {
  root_.write("proc/self/cgroup", "0::/pods/a: b\n");
  write("pods/cpu.max", "250000 100000\n");
  write("pods/memory.max", "5000\n");
  write("pods/memory.current", "4900\n");
  write("pods/memory.stat", "anon 4000\nfile 900\ninactive_file 300\nactive_file 200\n");
  write("pods/a: b/cpu.max", "max 100000\n");
  write("pods/a: b/memory.max", "3000\n");
  write("pods/a: b/memory.current", "1000\n");
  EXPECT_THAT(limits(), FieldsAre(2, 3000, 600));
}

TEST_F(SystemFiles, OfVersion1GiveTheTightestGroup) {
  root_.write("proc/self/cgroup", "5:cpuset:/other\n4:memory:/job\n3:cpu,cpuacct:/job\n0::/\n");
  write("cpu/cpu.cfs_quota_us", "-1\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  write("cpu/job/cpu.cfs_quota_us", "50000\n");
  write("cpu/job/cpu.cfs_period_us", "100000\n");
  write("memory/memory.limit_in_bytes", "9223372036854771712\n");
  write("memory/job/memory.limit_in_bytes", "3000\n");
  write("memory/job/memory.usage_in_bytes", "2500\n");
  write("memory/job/memory.stat", "inactive_file 7\ntotal_inactive_file 400\n");
  EXPECT_THAT(limits(), FieldsAre(1, 3000, 900));
}

TEST(MemoryBlocks, CountBeforeTheyAreTouched) {
  const int64_t most = available_memory() / 3 * 2;
  MemoryBlock first(most);
  EXPECT_THAT([&] { MemoryBlock{most}; }, ThrowsMessage<Error>(HasSubstr("MB is left")));
  first = {};
  EXPECT_EQ(resident_bytes(MemoryBlock(most).data(), 64 * kMegabyte), 0);
}

TEST(Arenas, KeepOnlyTheirStartWhenShrunk) {
  Arena arena;
  std::byte* memory = arena.reserve(12 * kMegabyte);
  std::memset(memory, 1, 12 * kMegabyte);
  EXPECT_EQ(arena.shrink(4 * kMegabyte), 8 * kMegabyte);
  EXPECT_EQ(resident_bytes(memory, 12 * kMegabyte), 4 * kMegabyte);
  EXPECT_EQ(arena.shrink(4 * kMegabyte), 0);
  std::memset(arena.reserve(12 * kMegabyte), 1, 12 * kMegabyte);
}

TEST(Buffers, GiveBackWhatTheirTensorDoesNotFill) {
  const Buffer buffer = allocate(8 * kMegabyte);
  std::memset(buffer.get(), 1, 8 * kMegabyte);
  EXPECT_EQ(trim_buffer(buffer, 2 * kMegabyte - 1, 7 * kMegabyte), 0);
  EXPECT_EQ(trim_buffer(buffer, 2 * kMegabyte - 1, kMegabyte), 6 * kMegabyte);
  EXPECT_EQ(buffer.get()[2 * kMegabyte - 2], std::byte{1});
}

}  // namespace
}  // namespace oarlock
