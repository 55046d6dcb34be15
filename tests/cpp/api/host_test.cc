// The library as a guest: among the host's threads, forks, signals and modes.
#include <dlfcn.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <csignal>
#include <filesystem>
#include <future>
#include <mutex>
#include <random>

#include "predictors.h"

namespace api_test {
namespace {

namespace fs = std::filesystem;
using testing::Each;
using testing::FloatNear;
using testing::Pointwise;

// Whether `body` gives true in a forked child, which does not hang.
template <class Body>
bool holds_in_child(const Body& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(300);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

int64_t thread_count() { return std::distance(fs::directory_iterator("/proc/self/task"), {}); }

TEST(Threads, ClonesAreMadeRunAndDestroyedAnywhereInAnyOrder) {
  auto parent = std::make_unique<Predictor>(config_of("pictures", 2));
  std::vector<std::vector<float>> expected;
  for (int side = 1; side < 64; side += 9) expected.push_back(segment(*parent->Clone(), side, side + 5));

  // Each thread takes a predictor that any other may have left here.
  std::mutex mutex;
  std::vector<std::unique_ptr<Predictor>> idle;
  std::generate_n(std::back_inserter(idle), 4, [&] { return parent->Clone(); });
  on_threads(4, [&](int thread) {
    std::mt19937 random(thread);
    for (int turn = 0; turn < 30; ++turn) {
      std::unique_lock lock(mutex);
      std::ranges::shuffle(idle, random);
      std::unique_ptr<Predictor> predictor = std::move(idle.back());
      idle.pop_back();
      lock.unlock();
      if (thread == 0 && turn < 10) segment(*parent, 20 + turn, 20);
      if (thread == 0 && turn == 10) parent.reset();
      const auto size = static_cast<int>(random() % expected.size());
      EXPECT_THAT(segment(*predictor, 1 + 9 * size, 6 + 9 * size),
                  Pointwise(FloatNear(1e-6f), expected[size]));
      if (random() % 3 == 0) predictor->TryShrinkMemory();
      if (random() % 2 == 0) predictor = predictor->Clone();
      lock.lock();
      idle.push_back(std::move(predictor));
    }
  });
}

TEST(Threads, ThatShareOnePredictorGetAnswersOrErrors) {
  Predictor predictor(config_of("outer"));
  on_threads(4, [&](int thread) {
    const auto input = predictor.GetInputHandle("x");
    const auto output = predictor.GetOutputHandle(predictor.GetOutputNames()[0]);
    for (int turn = 0; turn < 100; ++turn) {
      error_of([&] {
        const std::vector<float> zeros(1 + (turn * 7 + thread * 31) % 60);
        input->Reshape({static_cast<int>(zeros.size())});
        input->CopyFromCpu(zeros.data());
        predictor.Run();
        std::vector<float> result(count_of(output->shape()));
        if (!result.empty()) output->CopyToCpu(result.data());
      });
      if (turn % 10 == thread) predictor.TryShrinkMemory();
      if (turn % 25 == thread) predictor.Cancel();
    }
  });
  EXPECT_THAT(square_of(predictor, 4), Each(0.25f));
}

TEST(Threads, SleepWhenThereIsNoWork) {
  Predictor predictor(config_of("pictures", 2));
  segment(predictor, 96, 96);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
}

TEST(Threads, ShareTheCopiesOfLargeInputsAndOutputs) {
  Predictor predictor(config_of("pictures", 2));
  std::vector<float> pixels(size_t{3} * 301 * 299);
  std::vector<float> copied(pixels.size());
  std::iota(pixels.begin(), pixels.end(), 0.f);
  const auto input = predictor.GetInputHandle(predictor.GetInputNames()[0]);
  input->Reshape({1, 3, 301, 299});
  input->CopyFromCpu(pixels.data());
  input->CopyToCpu(copied.data());
  EXPECT_EQ(copied, pixels);
}

TEST(Threads, AreNotStartedOnOneCore) {
  EXPECT_TRUE(holds_in_child([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    const int64_t before = thread_count();
    if (sched_setaffinity(0, sizeof(one), &one) != 0) return false;
    Predictor predictor(config_of("pictures", 10));
    segment(predictor, 96, 96);
    return thread_count() == before;
  }));
}

TEST(Fork, LeavesAnInheritedPredictorAndANewOneWorking) {
  Predictor inherited(config_of("pictures", 2));
  const std::vector<float> expected = segment(inherited, 64, 64);
  EXPECT_TRUE(holds_in_child([&] {
    Predictor fresh(config_of("pictures", 2));
    return segment(inherited, 64, 64) == expected && segment(fresh, 64, 64) == expected;
  }));
  EXPECT_EQ(segment(inherited, 64, 64), expected);
}

TEST(Fork, MayHappenWhileOtherThreadsLoadCompileAndRun) {
  if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr)
    GTEST_SKIP() << "a sanitizer's own allocator can stay locked in the child";
  Predictor looping(config_of("loop"));
  Predictor shared(config_of("outer"));
  auto error = std::async([&] { return error_of([&] { count_to(looping, kForever); }); });
  const std::jthread busy([&](const std::stop_token& stop) {
    for (size_t turn = 0; !stop.stop_requested(); ++turn) {
      Predictor(config_of("pictures")).Clone();
      square_of(shared, 300);
      // Each of these ranks compiles a variant, which pushes out an older one.
      error_of([&] { run(*shared.Clone(), std::vector<int>(1 + turn % 12, 1), std::vector<float>(1)); });
    }
  });
  for (int turn = 0; turn < 30; ++turn) {
    EXPECT_TRUE(holds_in_child([&] {
      Predictor fresh(config_of("pictures"));
      return count_to(looping, 3) == 3 && !looping.Cancel() && square_of(shared, 512)[0] == 1.f / 512 &&
             square_of(*shared.Clone(), 2)[0] == 0.5f && segment(fresh, 4, 4).size() == 16;
    }));
  }
  cancel_next_run(looping);
  EXPECT_THAT(error.get(), HasSubstr("cancelled"));
}

TEST(Host, KeepsItsFloatingPointModeWhichChangesNoResult) {
  Predictor plain(config_of("pictures", 2));
  const std::vector<float> expected = segment(plain, 64, 64);
  const std::vector<float> extremes{3e38f, -3e38f, 0};
  EXPECT_TRUE(holds_in_child([&] {
    std::fesetround(FE_UPWARD);
    std::feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
    const int traps = fegetexcept();
    Predictor pictures(config_of("pictures", 2));
    Predictor outer(config_of("outer"));
    run(outer, {3}, extremes);
    error_of([&] { square_of(outer, 1 << 22); });
    const bool same = segment(pictures, 64, 64) == expected;
    const bool kept =
        std::fegetround() == FE_UPWARD && fegetexcept() == traps && std::fetestexcept(traps) == 0;
    const volatile float denormal = 1e-40f;
    return same && kept && denormal * 2 != 0;
  }));
}

TEST(Host, KeepsItsSignalHandlersAndItsSignals) {
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  EXPECT_TRUE(holds_in_child([&] {
    const auto before = handlers();
    Predictor predictor(config_of("pictures", 2));
    segment(predictor, 96, 96);
    // A server's way to wait for its end. A worker that took the signal would kill the process.
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &ending, nullptr);
    kill(getpid(), SIGTERM);
    int taken = 0;
    return sigwait(&ending, &taken) == 0 && handlers() == before;
  }));
}

TEST(Host, KeepsItsLocaleWhichChangesNoResult) {
  struct Commas : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const auto observe = [] {
    paddle_infer::Config config = config_of("../formats/linear_pir");
    config.SetTimeLimit(1234.5);
    Predictor predictor(config);
    const std::vector<float> y{0.25f, 0.5f, 1};
    predictor.GetInputHandle("y")->ShareExternalData(y.data(), {1, 3}, paddle_infer::PlaceType::kCPU);
    return std::pair(config.Summary(), run<float>(predictor, {1, 3}, {1, 2, 3}));
  };
  const auto expected = observe();
  const std::locale commas(std::locale::classic(), new Commas);
  const std::locale before = std::locale::global(commas);
  EXPECT_EQ(observe(), expected);
  EXPECT_EQ(std::locale::global(before), commas);
}

TEST(Files, MayBeOverwrittenAndDeletedAfterLoading) {
  Predictor original(config_of("pictures"));
  const fs::path folder = fs::temp_directory_path() / ("модель 模型 " + std::to_string(getpid()));
  fs::copy(fixture("pictures"), folder);
  Predictor predictor{paddle_infer::Config(folder)};
  for (const fs::directory_entry& file : fs::directory_iterator(folder))
    std::fstream(file.path(), std::ios::in | std::ios::out) << std::string(file.file_size(), 'x');
  EXPECT_EQ(segment(predictor, 32, 32), segment(original, 32, 32));
  fs::remove_all(folder);
  EXPECT_EQ(segment(*predictor.Clone(), 1, 1), segment(original, 1, 1));
}

}  // namespace
}  // namespace api_test
