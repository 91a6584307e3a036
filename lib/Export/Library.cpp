//===- Library.cpp - Programs, runtime and C entry points in one ----------===//
//
// The constants built here have the layouts of the structures in
// topos/Runtime/Context.h and Runtime/Support.h.
//
//===----------------------------------------------------------------------===//

#include "Export/Library.h"
#include "Backend/Backend.h"
#include "Export/Interface.h"
#include "Tensor/Dtypes.h"
#include "Tensor/Storage.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/xxhash.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

#include <utility>

using namespace llvm;
using namespace topos;

/// Zero for a buffer that each call measures.
static size_t getFixedBytes(const TensorSpec &spec) {
  return spec.isStatic() ? cantFail(spec.computeByteSize()) : 0;
}

LibraryBuilder::LibraryBuilder(const Target &target, LLVMContext &context)
    : target(target), machine(target.createMachine()), module("topos", context),
      builder(context) {
  machine->Options.UseInitArray = true;
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
}

Error LibraryBuilder::addRuntime() {
  const Triple &triple = module.getTargetTriple();
  bool isX86 = triple.getArch() == Triple::x86_64 && !triple.isX32();
  if (!triple.isOSLinux() || (!isX86 && triple.getArch() != Triple::aarch64))
    return createStringError("cannot export for " + triple.str() +
                             ": the targets are x86_64-linux-gnu and "
                             "aarch64-linux-gnu");
  runtimeBitcode = isX86 ? getRuntimeForX86() : getRuntimeForAArch64();
  if (runtimeBitcode.empty())
    return createStringError(
        "this Topos cannot export, as it was built where there was no clang");

  Expected<std::unique_ptr<Module>> runtime =
      parseBitcodeFile({runtimeBitcode, "runtime"}, module.getContext());
  if (!runtime)
    return runtime.takeError();
  (*runtime)->setTargetTriple(triple);
  (*runtime)->setDataLayout(module.getDataLayout());
  if (Linker::linkModules(module, std::move(*runtime)))
    return createStringError("cannot link the runtime");
  features = addFeatures();
  return Error::success();
}

GlobalVariable *LibraryBuilder::addConstant(Constant *value) {
  return new GlobalVariable(module, value->getType(), /*isConstant=*/true,
                            GlobalValue::PrivateLinkage, value, "constant");
}

Constant *LibraryBuilder::addString(StringRef text) {
  return addConstant(ConstantDataArray::getString(module.getContext(), text));
}

Constant *LibraryBuilder::addArray(ArrayRef<Constant *> elements) {
  if (elements.empty())
    return ConstantPointerNull::get(builder.getPtrTy());
  return addConstant(ConstantArray::get(
      ArrayType::get(elements.front()->getType(), elements.size()), elements));
}

Constant *LibraryBuilder::addFeatures() {
  std::vector<ToposCpuFeature> required = getRequiredFeatures(target);
  required.emplace_back();
  return addArray(map_to_vector(required, [&](const ToposCpuFeature &feature) {
    return ConstantStruct::getAnon(
        {feature.name ? addString(feature.name)
                      : ConstantPointerNull::get(builder.getPtrTy()),
         builder.getInt32(feature.leaf), builder.getInt32(feature.subleaf),
         builder.getInt32(feature.word), builder.getInt32(feature.bit),
         builder.getInt64(feature.savedState)});
  }));
}

Constant *LibraryBuilder::addBufferTable(const CInterface &interface) {
  Type *pointer = builder.getPtrTy();
  Type *integer = builder.getInt32Ty();
  auto *type = StructType::get(pointer, pointer, pointer, builder.getInt64Ty(),
                               integer, integer, integer);
  SmallVector<Constant *> entries;
  for (const CInterface::Buffer &buffer : interface.buffers) {
    const TensorSpec &spec = buffer.spec;
    entries.push_back(ConstantStruct::get(
        type, addString(buffer.name),
        addString(stringifyElementType(spec.elementType)),
        addArray(map_to_vector(spec.shape,
                               [&](int64_t extent) -> Constant * {
                                 return builder.getInt64(
                                     extent == TensorSpec::kDynamic ? -1
                                                                    : extent);
                               })),
        builder.getInt64(getFixedBytes(spec)),
        builder.getInt32(spec.shape.size()), builder.getInt32(buffer.direction),
        builder.getInt32(buffer.isParameter)));
  }
  entries.push_back(Constant::getNullValue(type));
  return addArray(entries);
}

Constant *LibraryBuilder::addBufferUses(const CInterface &interface) {
  return addArray(
      map_to_vector(interface.buffers, [&](const CInterface::Buffer &buffer) {
        return ConstantStruct::getAnon(
            {addString("'" + buffer.name + "'"),
             builder.getInt64(getFixedBytes(buffer.spec)),
             builder.getInt32(getByteWidth(buffer.spec.elementType)),
             builder.getInt8(buffer.direction != TOPOS_IN)});
      }));
}

Constant *LibraryBuilder::addTensor(const Tensor &tensor) {
  if (!tensor)
    return ConstantPointerNull::get(builder.getPtrTy());
  Constant *bytes = ConstantDataArray::getRaw(
      getBytes(tensor), tensor.getByteSize(), builder.getInt8Ty());
  GlobalVariable *&global = tensors[bytes];
  if (!global) {
    global = addConstant(bytes);
    global->setAlignment(Align(Tensor::kAlignment));
  }
  return global;
}

Constant *LibraryBuilder::addWeights(const CInterface &interface) {
  Type *pointer = builder.getPtrTy();
  Type *integer = builder.getInt64Ty();
  auto *type = StructType::get(pointer, integer, integer, pointer, integer);
  StringRef prefix = interface.parameterPrefix;
  SmallVector<Constant *> weights;
  for (auto [position, buffer] : enumerate(interface.buffers)) {
    if (!buffer.isWeight())
      continue;
    StringRef name = buffer.name;
    weights.push_back(ConstantStruct::get(
        type, addString(name), builder.getInt64(name.size()),
        builder.getInt64(name.starts_with(prefix) ? prefix.size() : 0),
        addString(getDtypeName(buffer.spec.elementType)),
        builder.getInt64(position)));
  }
  weights.push_back(Constant::getNullValue(type));
  return addArray(weights);
}

Constant *LibraryBuilder::addExport(const CInterface &interface,
                                    Constant *program, Constant *table) {
  SmallVector<Constant *> initialValues, slots, boundValues, extents, sources;
  for (const CInterface::Buffer &buffer : interface.buffers) {
    initialValues.push_back(addTensor(buffer.initialValue));
    slots.push_back(builder.getInt64(buffer.slot));
  }
  for (const Tensor &value : interface.slots)
    boundValues.push_back(addTensor(value));
  for (const CInterface::Extent &extent : interface.extents)
    extents.push_back(addString("'" + extent.name + "'"));
  for (size_t source : interface.sources)
    sources.push_back(builder.getInt64(source));
  return addConstant(ConstantStruct::getAnon(
      {program, features, addBufferUses(interface),
       builder.getInt64(interface.buffers.size()), addArray(initialValues),
       addArray(slots), builder.getInt64(boundValues.size()),
       addArray(boundValues), table, addWeights(interface), addArray(extents),
       builder.getInt64(extents.size()), addArray(sources),
       builder.getInt64(sources.size()),
       builder.getInt64(interface.countOpenAxes())}));
}

Function *LibraryBuilder::beginFunction(Type *result,
                                        ArrayRef<Type *> parameters) {
  Function *function = Function::Create(
      FunctionType::get(result, parameters, /*isVarArg=*/false),
      GlobalValue::InternalLinkage, "entry", module);
  // It runs before the CPU is checked, so like the runtime it assumes nothing.
  for (StringRef name : {"target-cpu", "target-features"})
    function->addFnAttr(
        module.getFunction("topos_invoke")->getFnAttribute(name));
  function->setDoesNotThrow();
  function->setUWTableKind(UWTableKind::Default);
  builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "", function));
  return function;
}

Value *LibraryBuilder::gatherArguments(size_t first, size_t count, Type *type) {
  Function *function = builder.GetInsertBlock()->getParent();
  Value *array = builder.CreateAlloca(ArrayType::get(type, count));
  for (size_t i = 0; i < count; ++i)
    builder.CreateStore(function->getArg(first + i),
                        builder.CreateConstGEP1_64(type, array, i));
  return array;
}

void LibraryBuilder::returnCall(StringRef callee, ArrayRef<Value *> arguments) {
  builder.CreateRet(builder.CreateCall(module.getFunction(callee), arguments));
}

void LibraryBuilder::addEntryPoints(const CInterface &interface,
                                    Constant *program) {
  auto define = [&](StringRef suffix, auto *value) {
    // A host may have a function of its own that loads the model by that name.
    symbols.push_back(
        {interface.symbol + suffix.str(), cast<GlobalValue>(value),
         suffix == CInterface::kLoadSuffix ? GlobalValue::WeakAnyLinkage
                                           : GlobalValue::ExternalLinkage});
    return value;
  };
  Constant *table = define("_buffers", addBufferTable(interface));
  Constant *entry = addExport(interface, program, table);

  Type *pointer = builder.getPtrTy();
  Type *integer = builder.getInt32Ty();
  Type *size = builder.getInt64Ty();
  size_t numExtents = interface.extents.size();
  // Starts a function, and returns the arguments that follow the extents.
  auto begin = [&](StringRef suffix, Type *result, ArrayRef<Type *> rest) {
    SmallVector<Type *> parameters(numExtents, size);
    append_range(parameters, rest);
    Function *function = define(suffix, beginFunction(result, parameters));
    return to_vector_of<Value *>(
        make_pointer_range(drop_begin(function->args(), numExtents)));
  };
  auto returnWithExtents = [&](StringRef callee, ArrayRef<Value *> rest) {
    SmallVector<Value *> arguments = {entry,
                                      gatherArguments(0, numExtents, size)};
    append_range(arguments, rest);
    returnCall(callee, arguments);
  };
  auto returnRun = [&](Value *buffers, Value *context) {
    if (interface.isStatic())
      returnCall("toposCallExport", {entry, buffers, context});
    else
      returnWithExtents("toposCallWithExtents", {buffers, context});
  };

  size_t count = interface.buffers.size();
  SmallVector<Value *> rest =
      begin("", integer, SmallVector<Type *>(count + 1, pointer));
  returnRun(gatherArguments(numExtents, count, pointer), rest.back());

  rest = begin("_call", integer, {pointer, pointer});
  returnRun(rest[0], rest[1]);

  rest = begin("_workspace_size", size, integer);
  if (interface.isStatic()) {
    returnCall("topos_workspace_size", {program, rest[0]});
  } else {
    returnWithExtents("toposMeasureWorkspace", rest);
    rest = begin(CInterface::kShapeSuffix, integer,
                 {integer, pointer, pointer, pointer});
    returnWithExtents("toposMeasureBuffer", rest);
  }

  if (interface.hasInitialValues()) {
    Function *init = define("_init", beginFunction(integer, pointer));
    returnCall("toposInitializeExport", {entry, init->getArg(0)});
  }
  if (interface.canLoad) {
    Function *load =
        define(CInterface::kLoadSuffix,
               beginFunction(integer, {pointer, pointer, pointer}));
    returnCall("toposLoadExport",
               {entry, load->getArg(0), load->getArg(1), load->getArg(2)});
  }
}

Error LibraryBuilder::addFunction(std::unique_ptr<Module> code,
                                  const CInterface &interface) {
  optimize(*code, *machine);
  if (Linker::linkModules(module, std::move(code)))
    return createStringError("cannot link the code of " + interface.symbol);
  GlobalVariable *program = module.getNamedGlobal(kProgramSymbol);
  program->setName(interface.symbol + ".program");
  addEntryPoints(interface, program);
  return Error::success();
}

Expected<std::string> LibraryBuilder::finish(StringRef renamingAdvice) {
  GlobalVariable *pool = module.getNamedGlobal("toposPool");
  SmallVector<GlobalValue *> helpers;
  for (const Libcall &libcall : getLibcalls())
    helpers.push_back(module.getFunction(libcall.runtimeName));
  makeLocal(module);

  // Models in one program share a pool, if their runtimes are the same.
  pool->setName("topos.pool." + Twine::utohexstr(xxh3_64bits(runtimeBitcode)));
  pool->setLinkage(GlobalValue::WeakODRLinkage);
  pool->setVisibility(GlobalValue::HiddenVisibility);
  pool->setComdat(module.getOrInsertComdat(pool->getName()));

  // Instruction selection calls these by name, long after IR could.
  for (auto [libcall, helper] : zip_equal(getLibcalls(), helpers))
    helper->setName(libcall.name);
  appendToCompilerUsed(module, helpers);

  for (auto &[name, value, linkage] : symbols) {
    if (module.getNamedValue(name))
      return createStringError("the library itself calls '" + name + "'; " +
                               renamingAdvice);
    if (isInCLibrary(name))
      return createStringError("the C library has the name '" + name + "'; " +
                               renamingAdvice);
    value->setName(name);
    value->setLinkage(linkage);
    // A program that links a shared library may hold its own copy of a table.
    value->setDSOLocal(false);
  }
  return emitObject(module, *machine);
}
