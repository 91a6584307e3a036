/* The C API, as a C program uses it. Takes the path of model.mlir. */

#include "check.h"

#include "mlir-c/Pass.h"
#include "topos-c/Execution.h"
#include "topos-c/Registration.h"

#include <string.h>

enum { kTextSize = 1 << 14 };

static MlirStringRef ref(const char *text) {
  return mlirStringRefCreateFromCString(text);
}

static void append(MlirStringRef part, void *text) {
  size_t length = strlen(text);
  snprintf((char *)text + length, kTextSize - length, "%.*s", (int)part.length,
           part.data);
}

/// Whether `text` has `part` in it. Empties `text` for the next message.
static bool take(char *text, const char *part) {
  bool found = strstr(text, part);
  if (!found)
    fprintf(stderr, "got: %s\n", text);
  text[0] = '\0';
  return found;
}

static void testDialectHandle(void) {
  MlirContext context = mlirContextCreate();
  MlirDialectHandle handle = mlirGetDialectHandle__topos__();
  CHECK(
      mlirStringRefEqual(mlirDialectHandleGetNamespace(handle), ref("topos")));
  CHECK(!mlirContextIsRegisteredOperation(context, ref("topos.matmul")));
  mlirDialectHandleLoadDialect(handle, context);
  CHECK(mlirContextIsRegisteredOperation(context, ref("topos.matmul")));
  mlirContextDestroy(context);
}

static void testPasses(MlirContext context) {
  char text[kTextSize] = "";
  MlirModule module = mlirModuleCreateParse(
      context, ref("func.func @f(%x: tensor<f32>) -> tensor<f32> {\n"
                   "  %y = topos.mul %x, %x : tensor<f32>\n"
                   "  return %y : tensor<f32>\n}"));
  toposRegisterPasses();
  toposRegisterPasses();
  MlirPassManager passes = mlirPassManagerCreate(context);
  CHECK(mlirLogicalResultIsSuccess(mlirParsePassPipeline(
      mlirPassManagerGetAsOpPassManager(passes),
      ref("builtin.module(topos-autodiff{func=f})"), append, text)));
  CHECK(mlirLogicalResultIsSuccess(
      mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module))));

  ToposCompileOptions options = {.entry = ref("f_grad"), .exact = true};
  ToposFunction gradient = toposFunctionCompile(module, &options, NULL, NULL);
  float x = 3, y = 0, slope = 0;
  CHECK(mlirLogicalResultIsSuccess(toposFunctionInvoke(
      gradient, (void *[]){&x, &y, &slope}, 1, NULL, NULL)));
  CHECK(y == 9 && slope == 6);
  toposFunctionDestroy(gradient);
  mlirPassManagerDestroy(passes);
  mlirModuleDestroy(module);
}

static void testErrors(MlirContext context, MlirModule module) {
  char text[kTextSize] = "";
  CHECK(mlirModuleIsNull(
      toposModuleCreateParse(context, ref("\n topos.frob"), append, text)));
  CHECK(take(text, "<string>:2:2: error:"));
  char deep[1000];
  memset(deep, '[', sizeof deep);
  CHECK(mlirModuleIsNull(toposModuleCreateParse(
      context, mlirStringRefCreate(deep, sizeof deep), append, text)));
  CHECK(take(text, "limit of 256"));
  CHECK(mlirModuleIsNull(
      toposModuleCreateParse(context, ref("ML\xefR\r"), append, text)));
  CHECK(take(text, "the bytecode is damaged"));

  CHECK(toposFunctionIsNull(toposFunctionCompile(module, NULL, append, text)));
  CHECK(take(text, "@lookup, @cube"));
  ToposBufferType type = {ref("f32"), 2, (int64_t[]){2, 3}, 0};
  ToposCompileOptions options = {
      .entry = ref("cube"), .numArgumentTypes = 1, .argumentTypes = &type};
  CHECK(toposFunctionIsNull(
      toposFunctionCompile(module, &options, append, text)));
  CHECK(take(text, "topos.matmul"));
  type.elementType = ref("float");
  CHECK(toposFunctionIsNull(
      toposFunctionCompile(module, &options, append, text)));
  CHECK(take(text, "unknown element type"));
}

static void testFailedCheck(MlirContext context) {
  char file[3000] = "", source[kTextSize], text[kTextSize] = "";
  memset(file, 'x', sizeof file - 1);
  snprintf(source, sizeof source,
           "func.func @f(%%x: tensor<2xf32>, %%i: index) -> f32 {\n"
           "  %%y = tensor.extract %%x[%%i] : tensor<2xf32> loc(\"%s\":3:8)\n"
           "  return %%y : f32\n}",
           file);
  MlirModule module = toposModuleCreateParse(context, ref(source), NULL, NULL);
  ToposFunction pick = toposFunctionCompile(module, NULL, NULL, NULL);
  float x[2] = {0}, y = 0;
  int64_t i = 7;
  CHECK(mlirLogicalResultIsFailure(
      toposFunctionInvoke(pick, (void *[]){x, &i, &y}, 1, append, text)));
  CHECK(strstr(text, file) == text);
  CHECK(take(text, ":3:8: 'tensor.extract' op index 7 is outside"));
  toposFunctionDestroy(pick);
  mlirModuleDestroy(module);
}

static void testSpecialization(MlirModule module) {
  ToposBufferType type = {ref("f32"), 2, (int64_t[]){2, 2}, 0};
  ToposCompileOptions options = {
      .entry = ref("cube"), .numArgumentTypes = 1, .argumentTypes = &type};
  ToposFunction cube = toposFunctionCompile(module, &options, NULL, NULL);
  CHECK(toposFunctionGetResultType(cube, 0).bytes == 16);
  float x[] = {1, 1, 1, 0}, y[4];
  CHECK(mlirLogicalResultIsSuccess(
      toposFunctionInvoke(cube, (void *[]){x, y}, 0, NULL, NULL)));
  CHECK(y[0] == 3 && y[1] == 2 && y[2] == 2 && y[3] == 1);
  toposFunctionDestroy(cube);
}

static void testSignature(ToposFunction lookup) {
  CHECK(toposFunctionGetNumArguments(lookup) == 3);
  CHECK(toposFunctionGetNumResults(lookup) == 2);
  ToposBufferType table = toposFunctionGetArgumentType(lookup, 1);
  CHECK(mlirStringRefEqual(table.elementType, ref("f32")) && table.bytes == 48);
  CHECK(table.rank == 2 && table.shape[0] == 4 && table.shape[1] == 3);
  CHECK(toposFunctionGetResultType(lookup, 1).rank == 0);
  CHECK(mlirStringRefEqual(toposFunctionGetParameterName(lookup, 1),
                           ref("embedding.table")));
  CHECK(!toposFunctionGetParameterName(lookup, 2).data);
  CHECK(toposFunctionGetInPlaceArgument(lookup, 0) == 0);
  CHECK(toposFunctionGetInPlaceArgument(lookup, 1) == -1);
  CHECK(!toposFunctionGetArgumentType(lookup, 3).elementType.data);
  CHECK(!toposFunctionGetResultType(lookup, -1).elementType.data);
}

static void testInvocation(ToposFunction lookup) {
  char text[kTextSize] = "";
  float total[6] = {0}, table[12] = {[9] = 5, [3] = 7}, sum = 0;
  int32_t rows[] = {3, 1};
  void *buffers[] = {total, table, rows, NULL, &sum};
  CHECK(mlirLogicalResultIsSuccess(
      toposFunctionInvoke(lookup, buffers, 2, append, text)));
  CHECK(total[0] == 5 && total[3] == 7 && sum == 12 && !text[0]);

  rows[1] = 44;
  CHECK(mlirLogicalResultIsFailure(
      toposFunctionInvoke(lookup, buffers, 2, append, text)));
  CHECK(take(text, "44") && total[0] == 5);
  buffers[4] = NULL;
  CHECK(mlirLogicalResultIsFailure(
      toposFunctionInvoke(lookup, buffers, 2, append, text)));
  CHECK(take(text, "buffer 4 is null"));
  buffers[4] = &table[11];
  CHECK(mlirLogicalResultIsFailure(
      toposFunctionInvoke(lookup, buffers, 2, append, text)));
  CHECK(take(text, "result 1 of @lookup in buffer 4 overlaps argument 1 "
                   "('embedding.table')"));
}

int main(int argc, char **argv) {
  char source[kTextSize];
  FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
  CHECK(file);
  size_t length = fread(source, 1, sizeof source, file);
  fclose(file);

  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  toposRegisterDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, true);
  mlirDialectRegistryDestroy(registry);
  MlirModule module = toposModuleCreateParse(
      context, mlirStringRefCreate(source, length), NULL, NULL);
  CHECK(!mlirModuleIsNull(module));

  testDialectHandle();
  testPasses(context);
  testErrors(context, module);
  testFailedCheck(context);
  testSpecialization(module);

  // The function outlives its module and its context.
  ToposCompileOptions options = {.entry = ref("lookup")};
  ToposFunction lookup = toposFunctionCompile(module, &options, NULL, NULL);
  CHECK(!toposFunctionIsNull(lookup));
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  testSignature(lookup);
  testInvocation(lookup);
  toposFunctionDestroy(lookup);
  return 0;
}
