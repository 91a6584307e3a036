// RUN: topos-opt %s --split-input-file --verify-diagnostics

func.func @strides(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = topos_kernel.nest [4] {
    // expected-error @below {{needs one stride per loop}}
    %a = topos_kernel.load %x[1, 1] : tensor<4xf32>
    %stored = topos_kernel.store %a, %x[1] : tensor<4xf32>
    topos_kernel.yield %stored : tensor<4xf32>
  } : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @no_store(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{must yield one store per result}}
  %0 = topos_kernel.nest [4] {
    topos_kernel.yield %x : tensor<4xf32>
  } : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @lanes_without_a_loop(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @below {{has a tile of an impossible shape}}
  %0 = topos_kernel.nest [64] tile<width = 8> {
    %x = topos_kernel.load %in[1] : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @three_lanes(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @below {{has a tile of an impossible shape}}
  %0 = topos_kernel.nest [64] tile<loop = 0, width = 3> {
    %x = topos_kernel.load %in[1] : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @no_tile(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [64] tasks<> {
    %x = topos_kernel.load %in[1] : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @no_such_loop(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [64] tile<loop = 1, width = 8> tasks<> {
    %x = topos_kernel.load %in[1] : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @task_within_a_vector(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [64] tile<loop = 0, width = 8> tasks<loops = [0], sizes = [12]> {
    %x = topos_kernel.load %in[1] : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @trap_in_unused_lanes(%in: tensor<9xi32>, %out: tensor<9xi32>) -> tensor<9xi32> {
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [9] tile<loop = 0, width = 8> tasks<> {
    %x = topos_kernel.load %in[1] : tensor<9xi32>
    %y = arith.divsi %x, %x : i32
    %stored = topos_kernel.store %y, %out[1] : tensor<9xi32>
    topos_kernel.yield %stored : tensor<9xi32>
  } : tensor<9xi32>
  return %0 : tensor<9xi32>
}

// -----

func.func @transposed_without_rows(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [8, 8] tile<loop = 1, width = 8> tasks<> {
    %x = topos_kernel.load %in[1, 8] transposed : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[8, 1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @products_of_a_map(%in: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [64] tile<loop = 0, width = 8> tasks<> products<> {
    %x = topos_kernel.load %in[1] : tensor<64xf32>
    %y = math.exp %x : f32
    %stored = topos_kernel.store %y, %out[1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @tasks_share_a_sum(%in: tensor<256xf32>, %out: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{must cut tasks from its parallel loops}}
  %0 = topos_kernel.nest [4, 64] ordered 1 tile<> tasks<loops = [1], sizes = [8]> {
    %x = topos_kernel.load %in[64, 1] : tensor<256xf32>
    %total = topos_kernel.carry %zero : f32
    %next = arith.addf %total, %x : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %out[1, 0] : tensor<4xf32>
    topos_kernel.yield %stored : tensor<4xf32>
  } : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @vectors_along_a_chain(%in: tensor<256xf32>, %out: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [4, 64] ordered 1 tile<loop = 1, width = 8> tasks<> {
    %x = topos_kernel.load %in[64, 1] : tensor<256xf32>
    %total = topos_kernel.carry %zero : f32
    %next = arith.subf %x, %total : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %out[1, 0] : tensor<4xf32>
    topos_kernel.yield %stored : tensor<4xf32>
  } : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @nothing_to_guard(%in: tensor<256xf32>, %out: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{cannot run without its guards}}
  %0 = topos_kernel.nest [4, 64] ordered 1 tile<> tasks<> unguarded {
    %x = topos_kernel.load %in[64, 1] : tensor<256xf32>
    %total = topos_kernel.carry %zero : f32
    %next = arith.addf %total, %x : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %out[1, 0] : tensor<4xf32>
    topos_kernel.yield %stored : tensor<4xf32>
  } : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @depth_left_out(%a: tensor<64xf32>, %b: tensor<64xf32>, %c: tensor<64xf32>)
    -> tensor<64xf32> {
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [8, 8, 8] ordered 1 tile<loop = 1, width = 8, row_loop = 0> tasks<> products<> {
    %x = topos_kernel.load %a[8, 0, 1] : tensor<64xf32>
    %y = topos_kernel.load %b[0, 1, 8] : tensor<64xf32>
    %total = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %total, %product : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %c[8, 1, 0] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @two_ranges(%out: tensor<64xf32>, %x: f32, %n: index) -> tensor<64xf32> {
  %0 = topos_kernel.nest [8, 8] {
    topos_kernel.range [1, 0] from %n to %n
    // expected-error @below {{must be its nest's only one, and give one loop bounds from outside}}
    topos_kernel.range [0, 1] from %n to %n
    %stored = topos_kernel.store %x, %out[8, 1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @range_of_two_loops(%out: tensor<64xf32>, %x: f32, %n: index) -> tensor<64xf32> {
  %0 = topos_kernel.nest [8, 8] {
    // expected-error @below {{must be its nest's only one, and give one loop bounds from outside}}
    topos_kernel.range [1, 1] from %n to %n
    %stored = topos_kernel.store %x, %out[8, 1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @range_with_a_stride(%out: tensor<64xf32>, %x: f32, %n: index) -> tensor<64xf32> {
  %0 = topos_kernel.nest [8, 8] {
    // expected-error @below {{must be its nest's only one, and give one loop bounds from outside}}
    topos_kernel.range [2, 0] from %n to %n
    %stored = topos_kernel.store %x, %out[8, 1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @range_from_inside(%out: tensor<64xf32>, %x: f32, %n: index) -> tensor<64xf32> {
  %0 = topos_kernel.nest [8, 8] {
    %row = topos_kernel.index [1, 0]
    // expected-error @below {{must be its nest's only one, and give one loop bounds from outside}}
    topos_kernel.range [0, 1] from %n to %row
    %stored = topos_kernel.store %x, %out[8, 1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @vectors_along_a_range(%out: tensor<64xf32>, %x: f32, %n: index) -> tensor<64xf32> {
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [8, 8] tile<loop = 1, width = 8> tasks<> {
    topos_kernel.range [0, 1] from %n to %n
    %stored = topos_kernel.store %x, %out[8, 1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @rows_along_a_range(%out: tensor<64xf32>, %x: f32, %n: index) -> tensor<64xf32> {
  // expected-error @below {{must take the steps of its range one by one}}
  %0 = topos_kernel.nest [8, 8] tile<loop = 1, width = 8, row_loop = 0, rows = 8> tasks<> {
    topos_kernel.range [1, 0] from %n to %n
    %stored = topos_kernel.store %x, %out[8, 1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @chunks_of_a_parallel_loop(%out: tensor<64xf32>, %x: f32, %n: index) -> tensor<64xf32> {
  // expected-error @below {{chunks from its ordered ones}}
  %0 = topos_kernel.nest [8, 8] tile<loop = 1, width = 8> tasks<> chunks<loops = [0], sizes = [4]> {
    %stored = topos_kernel.store %x, %out[8, 1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @owners_of_a_map(%out: tensor<64xf32>, %x: f32, %n: index) -> tensor<64xf32> {
  // expected-error @below {{can have owners only in a scatter}}
  %0 = topos_kernel.nest [8, 8] tile<loop = 1, width = 8> tasks<> owners 2 {
    %stored = topos_kernel.store %x, %out[8, 1] : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @three_owners(%table: tensor<64xf32>, %picks: tensor<4xindex>) -> tensor<64xf32> {
  // expected-error @below {{a power of two of them}}
  %0 = topos_kernel.nest [16, 4] ordered 1 tile<loop = 0, width = 8> tasks<> owners 3 {
    %offset = topos_kernel.load %picks[0, 1] : tensor<4xindex>
    %held = topos_kernel.reload 0 : f32
    %next = math.exp %held : f32
    %stored = topos_kernel.store %next, %table[1, 0] at %offset : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @owners_and_tasks(%table: tensor<64xf32>, %picks: tensor<4xindex>) -> tensor<64xf32> {
  // expected-error @below {{not cut otherwise}}
  %0 = topos_kernel.nest [16, 4] ordered 1 tile<loop = 0, width = 8> tasks<loops = [0], sizes = [8]> owners 2 {
    %offset = topos_kernel.load %picks[0, 1] : tensor<4xindex>
    %held = topos_kernel.reload 0 : f32
    %next = math.exp %held : f32
    %stored = topos_kernel.store %next, %table[1, 0] at %offset : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @owners_without_vectors(%table: tensor<64xf32>, %picks: tensor<4xindex>) -> tensor<64xf32> {
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [16, 4] ordered 1 tile<> tasks<> owners 2 {
    %offset = topos_kernel.load %picks[0, 1] : tensor<4xindex>
    %held = topos_kernel.reload 0 : f32
    %next = math.exp %held : f32
    %stored = topos_kernel.store %next, %table[1, 0] at %offset : tensor<64xf32>
    topos_kernel.yield %stored : tensor<64xf32>
  } : tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

func.func @inner_products_without_a_product(%x: tensor<4x3x16xf32>, %y: tensor<4x3xf32>) -> tensor<4x3xf32> {
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [4, 3, 16] ordered 1
      tile<loop = 2, width = 8, vectors = 3, row_loop = 0, rows = 4, column_loop = 1> tasks<>
      products<depth_loops = [2]> {
    %zero = arith.constant 0.0 : f32
    %term = topos_kernel.load %x[48, 16, 1] : tensor<4x3x16xf32>
    %total = topos_kernel.carry %zero : f32
    %next = arith.addf %total, %term : f32
    %sum = topos_kernel.reduce %total, %next : f32
    %stored = topos_kernel.store %sum, %y[3, 1, 0] : tensor<4x3xf32>
    topos_kernel.yield %stored : tensor<4x3xf32>
  } : tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}

// -----

func.func @missing_symbol(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  %0 = topos_kernel.nest [s0](%n) {
    // expected-error @below {{has a symbol that its nest lacks}}
    %a = topos_kernel.load %x[s1] : tensor<?xf32>
    %stored = topos_kernel.store %a, %x[1] : tensor<?xf32>
    topos_kernel.yield %stored : tensor<?xf32>
  } : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// A panel of any depth would fit no scratch.
func.func @unbounded_panel(%a: tensor<?xf32>, %c: tensor<8x8xf32>, %k: index) -> tensor<8x8xf32> {
  // expected-error @below {{needs a tile that fits its loops and its tasks}}
  %0 = topos_kernel.nest [8, 8, s0](%k) ordered 1 tile<loop = 1, width = 8, row_loop = 0> tasks<>
      products<depth_loops = [2], packs_b = true> {
    %x = topos_kernel.load %a[s0, 0, 1] : tensor<?xf32>
    %y = topos_kernel.load %a[0, 1, 8] : tensor<?xf32>
    %zero = arith.constant 0.0 : f32
    %carry = topos_kernel.carry %zero : f32
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %carry, %product : f32
    %sum = topos_kernel.reduce %carry, %next : f32
    %stored = topos_kernel.store %sum, %c[8, 1, 0] : tensor<8x8xf32>
    topos_kernel.yield %stored : tensor<8x8xf32>
  } : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}
