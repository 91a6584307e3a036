//===- TensorTest.cpp - Host tensors, their text and their files ----------===//
//
// Files that NumPy and safetensors wrote are tested through topos-run.
//
//===----------------------------------------------------------------------===//

#include "topos/Tensor/Tensor.h"
#include "topos/Tensor/IO.h"

#include "llvm/Support/ScopedPrinter.h"
#include "gtest/gtest.h"

#include <array>
#include <cmath>
#include <string>
#include <utility>

using namespace llvm;
using namespace topos;

namespace {

/// The tensor's text, or the error's.
std::string describe(Expected<Tensor> tensor) {
  return tensor ? to_string(*tensor) : toString(tensor.takeError());
}

TEST(Tensor, SharesAlignedStorageUntilCloned) {
  Tensor first = cantFail(Tensor::zeros({ElementType::I32, {2, 2}}));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(first.getData()) % 64, 0U);
  Tensor flat = first.reshape({4});
  Tensor copy = cantFail(first.clone());
  first.getValues<int32_t>()[3] = 7;
  EXPECT_EQ(describe(flat), "4xi32=0,0,0,7");
  EXPECT_EQ(describe(copy), "2x2xi32=0,0,0,0");
}

TEST(Tensor, KeepsTheOwnerOfWhatItBorrows) {
  auto owner = std::make_shared<float>(1.5F);
  std::weak_ptr<float> watcher = owner;
  Tensor view = Tensor::borrow({ElementType::F32, {}}, owner.get(), owner);
  owner.reset();
  EXPECT_EQ(describe(view), "f32=1.5");
  view = {};
  EXPECT_TRUE(watcher.expired());
}

TEST(Tensor, RefusesWhatCannotExist) {
  EXPECT_EQ(describe(Tensor::allocate({ElementType::F64, {1 << 30, 1 << 27}})),
            "cannot allocate 1152921504606846976 bytes for "
            "1073741824x134217728xf64");
  EXPECT_EQ(describe(Tensor::allocate({ElementType::F64, {1 << 30, 1 << 30}})),
            "1073741824x1073741824xf64 is too large: over 2^63 bytes");
  EXPECT_EQ(describe(Tensor::allocate({ElementType::I8, {-1}})),
            "-1xi8 has a negative or unknown extent");
  EXPECT_EQ(describe(Tensor::copyOf<float>({3}, {1, 2})),
            "3xf32 takes 12 bytes, but 8 were given");
}

TEST(Text, ReadsEachSpelling) {
  for (auto [text, expected] : std::array<std::pair<StringRef, StringRef>, 12>{{
           {"2x2xf32=1,2,3,4", "2x2xf32=1,2,3,4"},
           {"3xf64=0.1", "3xf64=0.1,0.1,0.1"},
           {" 3xf32 = +1.5e3 , -0 , .5 ", "3xf32=1500,-0,0.5"},
           {"4xf32=NaN,inf,-Infinity,0x1p-149", "4xf32=nan,inf,-inf,1e-45"},
           {"3xbf16=0.1,4096,257", "3xbf16=0.1,4096,256"},
           {"2xf16=65504,0.333333", "2xf16=65504,0.3333"},
           // Rounding to f64 first would land on the tie, and then go down.
           {"f32=16777217.00000000001", "f32=16777218"},
           {"4xi1=true,False,1,0", "4xi1=1,0,1,0"},
           {"2xi8=-128,127", "2xi8=-128,127"},
           {"index=-9223372036854775808", "i64=-9223372036854775808"},
           {"ui64=18446744073709551615", "ui64=18446744073709551615"},
           {"0x3xf32=", "0x3xf32="},
       }})
    EXPECT_EQ(describe(parseTensor(text)), expected);
}

TEST(Text, NamesWhatIsWrong) {
  for (auto [text, expected] : std::array<std::pair<StringRef, StringRef>, 14>{{
           {"3xf32=1,2", "3xf32 needs 3 values or one after '=', not 2"},
           {"f32", "f32 needs 1 value after '=', not 0"},
           {"f32=1,5", "f32 needs 1 value after '=', not 2"},
           {"2xf32=1,", "'' is not a value of f32"},
           {"f32=1e", "'1e' is not a value of f32"},
           {"2xf32=1 2", "'1 2' is not a value of f32"},
           {"f32=1e39", "'1e39' is out of range for f32"},
           {"i32=1.5", "'1.5' is not a value of i32"},
           {"i8=128", "'128' is out of range for i8"},
           {"ui8=-1", "'-1' is out of range for ui8"},
           {"i1=2", "'2' is not a value of i1"},
           {"2,3xf32=1", "'2,3xf32' is not a type such as 2x3xf32"},
           {"2xfloat=1", "'float' is not an element type; there are f16, bf16, "
                         "f32, f64, i1, i8 to i64, ui8 to ui64 and index"},
           {"1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32=1",
            "rank 17 is above the limit of 16"},
       }})
    EXPECT_EQ(describe(parseTensor(text)), expected);
}

TEST(Text, KeepsEverySixteenBitFloat) {
  for (ElementType type : {ElementType::F16, ElementType::BF16}) {
    Tensor all = cantFail(Tensor::allocate({type, {1 << 16}}));
    for (auto [bits, element] : enumerate(all.getValues<uint16_t>()))
      element = bits;
    Tensor read = cantFail(parseTensor(to_string(all)));
    for (auto [bits, element] : enumerate(read.getValues<uint16_t>()))
      ASSERT_TRUE(element == bits || (std::isnan(all.getAsDouble(bits)) &&
                                      std::isnan(read.getAsDouble(bits))))
          << bits;
  }
}

Expected<Tensor> readEntry(StringRef bytes, StringRef name) {
  auto file = Safetensors::parse(MemoryBuffer::getMemBufferCopy(bytes));
  if (!file)
    return file.takeError();
  return file->read(name);
}

TEST(Files, KeepTheirValuesAndRefuseEveryTruncation) {
  Tensor weights = cantFail(parseTensor("2x3xf64=1,2,3,4,5,6"));
  std::string npy;
  std::string safetensors;
  raw_string_ostream npyStream(npy);
  raw_string_ostream safetensorsStream(safetensors);
  writeNpy(weights, npyStream);
  writeSafetensors({{"a", cantFail(parseTensor("3xi1=1"))}, {"w", weights}},
                   safetensorsStream);

  EXPECT_EQ(describe(parseNpy(npy)), describe(weights));
  EXPECT_EQ(describe(readEntry(safetensors, "w")), describe(weights));
  EXPECT_EQ(describe(readEntry(safetensors, "a")), "3xi1=1,1,1");
  for (size_t size = 0; size < npy.size(); ++size)
    EXPECT_TRUE(errorToBool(parseNpy(npy.substr(0, size)).takeError())) << size;
  for (size_t size = 0; size < safetensors.size(); ++size)
    EXPECT_TRUE(
        errorToBool(readEntry(safetensors.substr(0, size), "w").takeError()))
        << size;
}

} // namespace
