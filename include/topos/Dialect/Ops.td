//===- Ops.td - All topos ops ------------------------------*- tablegen -*-===//

#ifndef TOPOS_DIALECT_OPS_TD
#define TOPOS_DIALECT_OPS_TD

include "topos/Dialect/ElementwiseOps.td"
include "topos/Dialect/MatrixOps.td"
include "topos/Dialect/OrderOps.td"
include "topos/Dialect/ReductionOps.td"
include "topos/Dialect/RequestOps.td"
include "topos/Dialect/RowOps.td"
include "topos/Dialect/SourceOps.td"
include "topos/Dialect/ViewOps.td"
include "topos/Dialect/WindowOps.td"

#endif // TOPOS_DIALECT_OPS_TD
