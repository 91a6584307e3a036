//===- Geo.td - Points in the plane ------------------------*- tablegen -*-===//

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Geo_Dialect : Dialect {
  let name = "geo";
  let cppNamespace = "::geo";
  let useDefaultTypePrinterParser = 1;
}

def Geo_Point : TypeDef<Geo_Dialect, "Point"> {
  let mnemonic = "point";
  let summary = "point";
}

class Geo_Op<string mnemonic> : Op<Geo_Dialect, mnemonic, [Pure]> {
  let assemblyFormat = "operands attr-dict";
}

def Geo_PointOp : Geo_Op<"point"> {
  let summary = "The point at (x, y)";
  let arguments = (ins F32:$x, F32:$y);
  let results = (outs Geo_Point:$result);
}

def Geo_CoordinatesOp : Geo_Op<"coordinates"> {
  let summary = "A point's x and y";
  let arguments = (ins Geo_Point:$point);
  let results = (outs F32:$x, F32:$y);
}

def Geo_AddOp : Geo_Op<"add"> {
  let summary = "The sum of two points, as vectors";
  let arguments = (ins Geo_Point:$lhs, Geo_Point:$rhs);
  let results = (outs Geo_Point:$result);
}

def Geo_LengthOp : Geo_Op<"length"> {
  let summary = "A point's distance from the origin";
  let arguments = (ins Geo_Point:$point);
  let results = (outs F32:$result);
}
