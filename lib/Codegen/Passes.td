//===- Passes.td - The code generator's passes -------------*- tablegen -*-===//

#ifndef TOPOS_LIB_CODEGEN_PASSES_TD
#define TOPOS_LIB_CODEGEN_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar affine = "::mlir::affine::AffineDialect";
defvar amx = "::mlir::amx::AMXDialect";
defvar arith = "::mlir::arith::ArithDialect";
defvar bufferization = "::mlir::bufferization::BufferizationDialect";
defvar cf = "::mlir::cf::ControlFlowDialect";
defvar func = "::mlir::func::FuncDialect";
defvar linalg = "::mlir::linalg::LinalgDialect";
defvar llvm = "::mlir::LLVM::LLVMDialect";
defvar math = "::mlir::math::MathDialect";
defvar memref = "::mlir::memref::MemRefDialect";
defvar scf = "::mlir::scf::SCFDialect";
defvar tensor = "::mlir::tensor::TensorDialect";
defvar ub = "::mlir::ub::UBDialect";
defvar vector = "::mlir::vector::VectorDialect";
defvar kernel = "::topos::kernel::KernelDialect";

defvar numericsOption =
    Option<"numerics", "numerics", "::topos::Numerics", "::topos::Numerics::Fast",
           "fast (the default) or exact", "::topos::getNumericsValues()">;
defvar cpuOptions = [
  Option<"cpu", "cpu", "std::string", "", "An LLVM CPU name (default: the host)">,
  Option<"triple", "target", "std::string", "",
         "An LLVM target triple (default: the host)">,
];
defvar targetOptions = [numericsOption] # cpuOptions;
defvar coresOption = Option<"cores", "cores", "unsigned", "0",
    "The cores to cut the work for (default: the host's, or 8 for a named CPU)">;

//===----------------------------------------------------------------------===//
// Checks
//===----------------------------------------------------------------------===//

def InsertChecksPass : Pass<"topos-insert-checks", "::mlir::func::FuncOp"> {
  let summary = "Turn the undefined behaviour of upstream ops into errors";
  let description = [{
    Puts a `cf.assert` before each op whose indices, sizes, extents, divisor or
    step could be invalid, unless ranges or equal extents prove that they are
    not. The message names the op's location and the offending number.

    The checks in the body of a linalg op move ahead of it, into loops over only
    the axes that they depend on. A check stays where it is if it lies in a
    branch that gives a value, or needs what the op itself computes.

    Vector ops are first rewritten where that shows what they access: a
    `vector.mask` goes, and a gather or scatter on a tensor becomes a loop.
  }];
  let dependentDialects = [affine, arith, cf, memref, scf, tensor];
}

//===----------------------------------------------------------------------===//
// Normalize
//===----------------------------------------------------------------------===//

def DecomposePass : Pass<"topos-decompose", "::mlir::func::FuncOp"> {
  let summary = "Reduce tensor code to linalg.generic and slices";
  let description = [{
    Generalizes named linalg ops and elementwise ops on tensors, decomposes
    softmax, pack, pad, concat, gather, generate and splat. A sum of pads,
    which is the gradient of several slices, becomes updates of one tensor.
    Complex arithmetic becomes real, and all of it is simplified.
  }];
  let dependentDialects = [affine, arith, bufferization, linalg, math, tensor];
}

def NormalizePass : Pass<"topos-normalize", "::mlir::func::FuncOp"> {
  let summary = "Build loop nests, and compose views into their readers";
  let description = [{
    Replaces each generic, slice, reshape and splat with a
    nest, which addresses tensors by row-major position. A nest that
    only copies (a transpose, broadcast, slice, window or reshape) then becomes
    strides of the nests that read it, whose loops are split where a reshape
    merged them. A view stays a copy where that is not possible, or where its
    source is updated in place first.

    A tensor that is put together only to be inserted, as in padding several axes,
    is built in its destination. An `scf.for` whose trips each update one slice, as those of a scatter do,
    becomes one nest, in which the trips are an ordered loop.

    A dynamic extent becomes a product of symbols. The checks that need no
    tensor of their block move to its start, and extents that they find equal
    get one symbol.

    Empty ops and bodies that cannot be vectorized stay in linalg, or
    become loops over single elements where upstream would bufferize them wrong.
    Either way, `topos_kernel.unfit` says why.
  }];
  let dependentDialects = [arith, kernel, scf, tensor];
}

//===----------------------------------------------------------------------===//
// Fusion
//===----------------------------------------------------------------------===//

def FusePass : Pass<"topos-fuse", "::mlir::func::FuncOp"> {
  let summary = "Compute elementwise results inside their readers";
  let description = [{
    Inlines an elementwise nest into all of its readers if no element is then
    computed twice. A nest of a few instructions on one large operand may be
    recomputed up to four times, and a short formula of small tables twice. A
    body grows to at most 192 ops. A reader with dynamic extents may be in a case
    of an `scf.if`, of which only the costlier one counts.

    Scatters into tables of less than 8 KiB become one nest if they read the same
    rows, so that what gives those rows can move into it too.
  }];
  let dependentDialects = [arith];
}

def JoinSlicesPass : Pass<"topos-join-slices", "::mlir::func::FuncOp"> {
  let summary = "Do the same work on all slices in one nest";
  let description = [{
    Maps that write one slice of a tensor after another become one nest, if they
    differ only in where they read and write, and that moves in equal steps. A
    computation that is spelled out for each head is thereby one kernel.
  }];
  let dependentDialects = [tensor];
}

def JoinSumsPass : Pass<"topos-join-sums", "::mlir::func::FuncOp"> {
  let summary = "Add terms straight to where their sums are added";
  let description = [{
    Where an update only adds up the results of a contraction or of another such
    update, one nest adds the terms to the final tensor. The input gradient of a
    convolution thereby stores no windows. Sums over one axis after another become
    one too. That is done with `numerics=fast`.
  }];
  let options = [numericsOption];
  let dependentDialects = [arith];
}

def ChooseLayoutsPass : Pass<"topos-choose-layouts", "::mlir::func::FuncOp"> {
  let summary = "Pick the contiguous axis of each temporary";
  let description = [{
    A tensor that only nests use gets the contiguous axis that its writer reads
    along, so that no transposition is needed. A contraction's result gets the
    one that suits its first reader, or has its groups side by side as its larger
    factor does. That changes no tensor's type. A small operand that a nest
    would gather many times is copied into the order in which it is read. So is
    a batch of large matrices whose batch axis is the contiguous one, and a factor
    of very few columns, which is laid along the depth as the other factor is.

    Before all that, a temporary of which only a box is read is cropped to it, and
    its writers leave out the rest.
  }];
  let dependentDialects = [tensor];
}

def CutHalvesPass : Pass<"topos-cut-halves", "::mlir::ModuleOp"> {
  let summary = "Cut a function into what runs before its seeds, and the rest";
  let description = [{
    Replaces each public `@f(primals, seeds) -> (outputs, gradients)` with two.
    `@f_forward(primals)` gives the outputs and then the residuals. It also makes
    the checks that need no seed. `@f_backward` takes the primals that
    `topos_kernel.primals` lists, the seeds and the residuals, and does all else.

    No pipeline has this pass. The back end for `torch.compile` runs it after
    `--topos-recompute`, so that only what fusion has left is a residual.
  }];
  let options = [
    Option<"seeds", "seeds", "unsigned", "0",
           "How many of the last arguments are seeds">,
    Option<"outputs", "outputs", "unsigned", "0",
           "How many of the first results are outputs">,
  ];
}

def PairProductsPass : Pass<"topos-pair-products", "::mlir::func::FuncOp"> {
  let summary = "Multiply bf16 two at a time";
  let description = [{
    Where both factors of a contraction hold bf16, even if they have been widened
    and padded since, copies them to words of two neighbours along the depth. The
    contraction then takes half the steps, each a `topos_kernel.dot`. That is done
    with `numerics=fast`, for a CPU with AVX512-BF16 or with Arm's BFDOT.
  }];
  let options = targetOptions;
  let dependentDialects = [arith, tensor];
}

def HoistUpdatesPass : Pass<"topos-hoist-updates", "::mlir::func::FuncOp"> {
  let summary = "Update a donated argument as soon as it may change";
  let description = [{
    Moves each map whose result is marked `topos.in_place` up to its operands,
    but not past a reader of what it overwrites, nor past a run-time check or a
    loop that is long enough to be interrupted. An
    optimizer's step then follows each gradient, which need not be kept.
  }];
}

def MergeNestsPass : Pass<"topos-merge-nests", "::mlir::func::FuncOp"> {
  let summary = "Run nests over one space in one loop";
  let description = [{
    Merges a nest with an earlier one that writes, or also reads, a tensor in
    the same order. An elementwise nest thereby becomes the epilogue of a
    contraction or a reduction, and siblings such as an optimizer's updates
    become one pass over memory. A contraction takes no epilogue that it would
    have to gather and scatter for.
  }];
  let dependentDialects = [tensor];
}

def SinkSumsPass : Pass<"topos-sink-sums", "::mlir::func::FuncOp"> {
  let summary = "Sum over a loop's trips after the loop";
  let description = [{
    Where each trip of an `scf.for` adds a reduction to a tensor that starts at
    zero, as for the gradient of a recurrent layer's weights, the loop instead
    stacks what the reduction reads, and one nest after it sums over all trips.
    That is done with `numerics=fast`, for a large f32 or f64 tensor that gains
    few terms per trip. The new stacks take at most eight times the memory of
    the tensors that the loop's sums walk through anyway.
  }];
  let options = [numericsOption];
  let dependentDialects = [arith, tensor];
}

//===----------------------------------------------------------------------===//
// Schedule
//===----------------------------------------------------------------------===//

def RecomputePass : Pass<"topos-recompute", "::mlir::func::FuncOp"> {
  let summary = "Compute a tensor again where keeping it would cost more";
  let description = [{
    A product that dwarfs its factors, as the scores of attention do, is computed
    again for the reverse sweep, and so is what is made of it element by element.
    One whose rows and columns are both dynamic is taken to be long.

    In a function that keeps much for long, so is the result of a map whose
    operands are kept in any case, if that takes little time beside its readers.
  }];
  let options = cpuOptions;
}

def StripMinePass : Pass<"topos-strip-mine", "::mlir::func::FuncOp"> {
  let summary = "Compute huge temporaries a few rows at a time";
  let description = [{
    Puts the nests that write and read a huge product, such as the scores of
    attention or the logits of a large vocabulary, into a loop over strips of
    its rows, so that it is never whole in memory. A sum over the rows goes on
    from one strip to the next. Any extent may be dynamic, and the last strip
    then takes fewer rows in the same nests.

    With `numerics=fast`, each strip leaves out the tiles of columns that a mask
    turns into nothing. It checks the values that this relies on, and runs
    again in full if one is infinite, NaN or huge. Dynamic columns are left out
    one by one, and only if there are several strips.
  }];
  let options = targetOptions;
  let dependentDialects = [arith, math, scf, tensor];
}

def BlockNestsPass : Pass<"topos-block-nests", "::mlir::func::FuncOp"> {
  let summary = "Run nests that share an outer axis block by block";
  let description = [{
    Where tensors too large for the cache pass between nests along a common
    outermost axis, such as images or sequences, puts those nests into one
    launch that runs them all for one block of that axis after another.
    Tensors that do not leave the launch shrink to one block, in per-thread
    scratch. With `numerics=fast`, a sum over that axis joins too, and its
    partial results are added up afterwards. So does a nest that computes little,
    and reads a large argument that another nest of the launch reads. A block
    that is still too large is cut along the next axis, if all nests share it.
  }];
  let options = targetOptions;
  let dependentDialects = [arith, tensor];
}

def TrimFillsPass : Pass<"topos-trim-fills", "::mlir::func::FuncOp"> {
  let summary = "Fill only what is not overwritten next";
  let description = [{
    A pad is a fill, and then a nest that overwrites most of it. Where that nest
    writes long rows, only the gaps around them are filled. A small fill outside
    a launch stays whole if its border has several sides, since each would be a
    kernel.

    Rows share their borders if a window that slides over both can then run
    through all of them in one loop.
  }];
  let options = cpuOptions;
}

def SplitReductionsPass : Pass<"topos-split-reductions", "::mlir::func::FuncOp"> {
  let summary = "Reduce long axes in segments";
  let description = [{
    Splits a long reduction into partial results and a nest that combines them,
    which bounds the rounding error and gives threads work to share. The
    segments depend on the shape alone. With `numerics=exact`, floating-point
    sums are left whole.
  }];
  let options = [numericsOption];
  let dependentDialects = [arith, tensor];
}

def CopyFactorsPass : Pass<"topos-copy-factors", "::mlir::func::FuncOp"> {
  let summary = "Transpose a large factor ahead of its contraction";
  let description = [{
    A nest of its own transposes a large operand that lies badly: the left one of
    a weight's gradient, and the filters of a convolution. It runs ahead of any
    loop that does not change the operand.
  }];
  let options = cpuOptions;
  let dependentDialects = [tensor];
}

def HoistPackingPass : Pass<"topos-hoist-packing", "::mlir::func::FuncOp"> {
  let summary = "Pack a contraction's operand ahead of the loop that repeats it";
  let description = [{
    A contraction copies one operand into contiguous panels. Where every
    iteration of an `scf.for`, or every block of a launch, would do that for the
    same tensor, a nest before it makes the panels once. The contraction gets the
    `tile` that those panels suit, and `--topos-schedule` keeps it.
  }];
  let options = targetOptions;
  let dependentDialects = [tensor];
}

def GroupPass : Pass<"topos-group", "::mlir::func::FuncOp"> {
  let summary = "Wrap nests in kernels";
  let description = [{
    Puts each nest into a `topos_kernel.launch`: an isolated,
    destination-passing op that becomes one function. Outside a blocked launch it
    is also one fork of the threads. A long blocked launch with far fewer blocks
    than there are cores becomes a loop, whose nests fork one by one.
  }];
  let options = cpuOptions # [coresOption];
  let dependentDialects = [arith, scf];
}

def InsertPollsPass : Pass<"topos-insert-polls", "::mlir::ModuleOp"> {
  let summary = "Let the host interrupt a long call";
  let description = [{
    Long loops, and long runs of kernels, count their estimated cycles, and ask
    the host every few million whether to stop. A long kernel asks between its
    tasks. Nothing asks once an argument may have been overwritten.
  }];
  let dependentDialects = [arith];
}

def SchedulePass : Pass<"topos-schedule", "::mlir::func::FuncOp"> {
  let summary = "Write on each nest how it is to run";
  let description = [{
    A contraction gets a register tile, and a choice of what to pack. Any other
    nest gets vectors along the loop that suits its strides. A nest that is long
    enough is cut into tasks. A schedule that a nest has already is kept, so you
    can edit one and go on with `--topos-emit-kernels`.
  }];
  let options = targetOptions # [coresOption];
}

def ExplainPass : Pass<"topos-explain"> {
  let summary = "Print each kernel's schedule in words";
  let description = [{
    Writes to standard error what `topos-run --explain` prints, and changes
    nothing.
  }];
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

def AssignBuffersPass : Pass<"topos-assign-buffers", "::mlir::ModuleOp"> {
  let summary = "Bufferize around kernels, into the caller's buffers";
  let description = [{
    Gives each result of static size an argument that receives it, and computes
    it there. A result marked `topos.in_place = N` goes over argument N, after
    that argument's last reader and after every run-time check. A tensor that a
    loop carries keeps one buffer. Calls must have been inlined.
  }];
  let options = [
    Option<"interruptible", "interruptible", "bool", "false",
           "Treat a loop that may run for long as a run-time check">,
  ];
  let dependentDialects = [bufferization, linalg, memref, scf];
}

def PlanWorkspacePass : Pass<"topos-plan-workspace", "::mlir::func::FuncOp"> {
  let summary = "Place temporaries at offsets in one workspace";
  let description = [{
    Replaces each allocation of static size with a view of a new last argument.
    Temporaries share bytes unless they are live together. They are placed in three
    orders, and the smallest plan is kept.

    Those of dynamic sizes become views of one `topos_kernel.reserve`, if their
    sizes follow from the arguments' extents. Their offsets are computed on entry.
  }];
  let dependentDialects = [arith, kernel];
}

def ReleaseBuffersPass : Pass<"topos-release-buffers", "::mlir::ModuleOp"> {
  let summary = "Free the allocations that the workspace cannot hold";
  let description = [{
    Runs upstream's ownership-based deallocation, if any allocation is left.
  }];
  let dependentDialects = [arith, bufferization, memref, scf];
}

//===----------------------------------------------------------------------===//
// Emit
//===----------------------------------------------------------------------===//

def EmitKernelsPass : Pass<"topos-emit-kernels", "::mlir::ModuleOp"> {
  let summary = "Emit each kernel as a function of affine loops over vectors";
  let description = [{
    Follows the schedule of each nest, and makes no choice of its own. Equal
    kernels are emitted once. Linalg ops that are still there become plain loops.
  }];
  let dependentDialects = [affine, amx, arith, linalg, math, memref, scf,
                           vector];
}

//===----------------------------------------------------------------------===//
// ToLLVM
//===----------------------------------------------------------------------===//

def LowerVectorsPass : Pass<"topos-lower-vectors", "::mlir::func::FuncOp"> {
  let summary = "Lower a program's own vector ops to ops on rows";
  let description = [{
    A transfer becomes a load or store of each row, with a mask where it may
    leave its buffer, or of each lane where a row does not lie contiguous.
    Contractions, reductions and scans combine their terms in lexicographic
    order. Any other op on a vector of several axes runs row by row.
  }];
  let dependentDialects = [arith, memref, scf, ub, vector];
}

def LowerAddressesPass : Pass<"topos-lower-addresses", "::mlir::func::FuncOp"> {
  let summary = "Lower views of memrefs and the affine dialect";
  let description = [{
    Applies the patterns of `--memref-expand`, `--expand-strided-metadata` and
    `--lower-affine`, and no folder that is not listed.
  }];
  let dependentDialects = [affine, arith, memref, scf, vector];
}

def LowerLoopsPass : Pass<"topos-lower-loops", "::mlir::func::FuncOp"> {
  let summary = "Lower the scf dialect to branches";
  let description = [{
    Applies the patterns of `--convert-scf-to-cf`. A loop whose counter could
    wrap around counts its trips instead, and a switch compares all 64 bits.
  }];
  let dependentDialects = [arith, cf];
}

def WeighLoopsPass : Pass<"topos-weigh-loops", "::mlir::func::FuncOp"> {
  let summary = "Give each counted loop's branch its trip count as a weight";
  let description = [{
    LLVM's register allocator then knows which loop is the hot one, and keeps a
    contraction's accumulators in registers. Loops must be in the `cf` dialect.
  }];
}

def DeferGuardsPass : Pass<"topos-defer-guards", "::mlir::func::FuncOp"> {
  let summary = "Run code with its guards only if it is not finite without them";
  let description = [{
    In a loop, a stretch of arithmetic runs without the guards of its
    derivatives. It tests only the values that the guarded ones flow into. If
    one is infinite or NaN, a rare branch runs the stretch again as it was. In a
    kernel, a stretch needs eight guards for that. Loops must be in the `cf`
    dialect.
  }];
  let dependentDialects = [arith, cf, llvm, vector];
}

def BindRuntimePass : Pass<"topos-bind-runtime", "::mlir::ModuleOp"> {
  let summary = "Give functions the runtime's calling conventions";
  let description = [{
    Turns each public function NAME into the constant `NAME.program`, as
    `topos/Runtime/Program.h` describes. Kernels become tasks of the thread pool.
    A failed `cf.assert` or allocation fails the call and returns. Control flow
    must have been lowered to the `cf` dialect.
  }];
  let options = [
    Option<"profile", "profile", "bool", "false", "Time each kernel">,
  ];
  let dependentDialects = [arith, cf, llvm, memref];
}

def LowerMathPass : Pass<"topos-lower-math", "::mlir::ModuleOp"> {
  let summary = "Lower elementary functions and 16-bit floats";
  let description = [{
    With `numerics=exact` every elementary function calls libm. Otherwise exp,
    log, tanh and erf of f32 become polynomials, and the rest call libmvec where
    the target has it. An op on bf16 or f16 computes in f32 and rounds once.
    Rounding modes, integer powers, and casts and shifts that could give poison
    are spelled out. So is a dot of pairs, unless the target has an instruction.
  }];
  let options = targetOptions;
  let dependentDialects = [arith, func, llvm, math, vector];
}

def ConvertToLLVMPass : Pass<"topos-convert-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Convert what is left to the LLVM dialect";
  let description = [{
    Applies upstream's conversions in one walk, and reports an op that none of
    them takes.
  }];
  let dependentDialects = [llvm];
}

#endif // TOPOS_LIB_CODEGEN_PASSES_TD
