//===- Schedules.td - How a nest is to run -----------------*- tablegen -*-===//

class Kernel_Attr<string name, string attrMnemonic>
    : AttrDef<Kernel_Dialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
}

class Kernel_List<string element> : OptionalArrayRefParameter<element> {
  let parser = "parseList<" # element # ">($_parser)";
  let printer = "$_printer << llvm::interleaved_array($_self)";
}
defvar Kernel_Loop = OptionalParameter<"std::optional<unsigned>">;
defvar Kernel_Count = DefaultValuedParameter<"int64_t", "1">;
defvar Kernel_Flag = DefaultValuedParameter<"bool", "false">;

def Kernel_TileAttr : Kernel_Attr<"Tile", "tile"> {
  let summary = "The points that one step of the emitted code works on";
  let description = [{
    A tile has `vectors` vectors of `width` lanes along `loop`, in each of `rows`
    rows along `row_loop`. With no loop it is one scalar. Outside a contraction,
    rows are there to be transposed, or to space out the steps of an update.

    With a `column_loop`, the tile holds inner products. Its lanes lie along the
    depth, and the vectors of a row are for that many steps of this loop.
  }];
  let parameters = (ins Kernel_Loop:$loop, Kernel_Count:$width,
                        Kernel_Count:$vectors, Kernel_Loop:$row_loop,
                        Kernel_Count:$rows, Kernel_Loop:$column_loop);
}

def Kernel_GridAttr : Kernel_Attr<"Grid", "grid"> {
  let summary = "Cuts each of `loops` into pieces of the given size";
  let parameters = (ins Kernel_List<"unsigned">:$loops,
                        Kernel_List<"int64_t">:$sizes);
}

def Kernel_ProductsAttr : Kernel_Attr<"Products", "products"> {
  let summary = "How a contraction walks its depth, and what it packs";
  let description = "The fields are those of `ContractionSchedule`.";
  let parameters = (ins Kernel_List<"unsigned">:$depth_loops,
                        Kernel_Flag:$fma, Kernel_Flag:$squares,
                        Kernel_Flag:$matrices, Kernel_Flag:$looped_epilogue,
                        Kernel_Flag:$packs_b, Kernel_Count:$panels,
                        Kernel_Loop:$transposed_loop,
                        Kernel_Loop:$packed_loop_of_a, Kernel_Count:$band);
}
