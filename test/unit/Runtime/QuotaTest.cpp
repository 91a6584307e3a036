//===- QuotaTest.cpp - Control groups, on mock hierarchies ----------------===//

#include "Runtime/Cpus.h"

#include "gtest/gtest.h"

#include <climits>
#include <filesystem>
#include <fstream>
#include <string>
#include <unistd.h>

namespace {

class Quota : public testing::Test {
protected:
  void TearDown() override { std::filesystem::remove_all(folder); }

  void write(const std::string &name, const std::string &text) {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << text << '\n';
  }

  void mount(const std::string &root, const std::string &name,
             const std::string &type, const std::string &options) {
    mounts += "37 36 0:33 " + root + " " + (folder / name).string() +
              " rw,relatime shared:9 - " + type + " cgroup " + options + "\n";
  }

  long read(const std::string &groups) {
    write("cgroup", groups);
    write("mountinfo", mounts);
    return toposReadCpuQuota((folder / "cgroup").c_str(),
                             (folder / "mountinfo").c_str());
  }

  std::filesystem::path folder =
      testing::TempDir() + "quota-" + std::to_string(getpid());
  std::string mounts;
};

TEST_F(Quota, IsTheLeastOfNestedGroupsRoundedUp) {
  mount("/", "v2", "cgroup2", "rw");
  write("cpu.max", "100000 100000");
  write("v2/a/cpu.max", "250000 100000");
  write("v2/a/b/cpu.max", "max 100000");
  write("v2/a/b/c/cpu.max", "400000 50000");
  EXPECT_EQ(read("0::/a/b/c"), 3);
  EXPECT_EQ(read("0::/"), LONG_MAX);
  write("v2/cpu.max", "200000 100000");
  EXPECT_EQ(read("0::/"), 2);
}

TEST_F(Quota, ComesFromTheCpuControllerOfVersion1) {
  mount("/", "set", "cgroup", "rw,cpuset");
  mount("/", "cpu", "cgroup", "rw,cpu,cpuacct");
  for (std::string group : {"set/job", "cpu", "cpu/job", "cpu/other"})
    write(group + "/cpu.cfs_period_us", "100000");
  write("set/job/cpu.cfs_quota_us", "100000");
  write("cpu/other/cpu.cfs_quota_us", "100000");
  write("cpu/cpu.cfs_quota_us", "-1");
  write("cpu/job/cpu.cfs_quota_us", "400000");
  EXPECT_EQ(read("3:cpuset:/other\n2:cpu,cpuacct:/job\n0::/"), 4);
  EXPECT_EQ(read("2:cpu,cpuacct:/"), LONG_MAX);
}

TEST_F(Quota, IsFoundWhereOnlyAPartOfTheHierarchyIsMounted) {
  mount("/docker/1f", "v2", "cgroup2", "rw");
  write("v2/cpu.max", "600000 100000");
  write("v2/job/cpu.max", "500000 100000");
  EXPECT_EQ(read("0::/docker/1f"), 6);
  EXPECT_EQ(read("0::/docker/1f/job"), 5);
}

TEST_F(Quota, IsUnlimitedIfNothingCanBeRead) {
  EXPECT_EQ(toposReadCpuQuota("", ""), LONG_MAX);
  mounts = "x - cgroup2\n - \n";
  EXPECT_EQ(read("\n0:\n0::/"), LONG_MAX);
}

} // namespace
