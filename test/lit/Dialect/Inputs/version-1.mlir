func.func @sources(%key: tensor<2xi32>) {
  %0 = topos.leaf dense<[1.000000e+00, 2.500000e+00]> : tensor<2xbf16>
  %1 = topos.leaf {tag} dense<200> : tensor<ui8>
  %2 = topos.random %key shape [2, 3] : tensor<2xi32> -> tensor<2x3xf32>
  %3 = topos.random %key shape [] : tensor<2xi32> -> tensor<ui64>
  return
}

func.func @elementwise(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>, %mask: tensor<2x3xi1>, %n: tensor<i64>) {
  %0 = topos.add %a, %b : tensor<2x3xf32>
  %1 = topos.sub %a, %b : tensor<2x3xf32>
  %2 = topos.mul %a, %b : tensor<2x3xf32>
  %3 = topos.div %a, %b : tensor<2x3xf32>
  %4 = topos.powf %a, %b : tensor<2x3xf32>
  %5 = topos.maximum %a, %b : tensor<2x3xf32>
  %6 = topos.step %a, %b : tensor<2x3xf32>
  %7 = topos.neg %n : tensor<i64>
  %8 = topos.map exp %a : tensor<2x3xf32>
  %9 = topos.map ln %a : tensor<2x3xf32>
  %10 = topos.map sqrt %a : tensor<2x3xf32>
  %11 = topos.map tanh %a : tensor<2x3xf32>
  %12 = topos.map sin %a : tensor<2x3xf32>
  %13 = topos.map cos %a : tensor<2x3xf32>
  %14 = topos.map log1p %a : tensor<2x3xf32>
  %15 = topos.map expm1 %a : tensor<2x3xf32>
  %16 = topos.map erf %a : tensor<2x3xf32>
  %17 = topos.map erf_derivative %a : tensor<2x3xf32>
  %18 = topos.compare eq %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %19 = topos.compare ne %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %20 = topos.compare lt %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %21 = topos.compare le %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %22 = topos.compare gt %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %23 = topos.compare ge %a, %b : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xi1>
  %24 = topos.where %a, %a, %b : tensor<2x3xf32>
  %25 = topos.where %mask, %a, %b : (tensor<2x3xi1>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %26 = topos.convert %a : tensor<2x3xf32> -> tensor<2x3xf16>
  %27 = topos.detach %a {tag} : tensor<2x3xf32>
  return
}

func.func @reductions(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>) {
  %0 = topos.matmul %x, %w : tensor<2x3xf32>, tensor<3x4xf32> -> tensor<2x4xf32>
  %1 = topos.sum %x : tensor<2x3xf32> -> tensor<f32>
  %2 = topos.sum_along %x axis 1 : tensor<2x3xf32> -> tensor<2xf32>
  %3 = topos.max_along %x axis 1 : tensor<2x3xf32> -> tensor<2xf32>
  %4 = topos.logsumexp %x axis 1 : tensor<2x3xf32> -> tensor<2xf32>
  %5 = topos.argmax_along %x axis 0 : tensor<2x3xf32> -> tensor<3xi64>
  %6 = topos.log_softmax %x axis 1 : tensor<2x3xf32>
  return
}

func.func @views(%x: tensor<2x3xf32>, %one: tensor<1x1xf32>) {
  %0 = topos.broadcast %one shape [2, 3] : tensor<1x1xf32> -> tensor<2x3xf32>
  %1 = topos.broadcast_along %x axis 2 extent 4 : tensor<2x3xf32> -> tensor<2x3x4xf32>
  %2 = topos.reshape %one shape [] : tensor<1x1xf32> -> tensor<f32>
  %3 = topos.permute %x order [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %4 = topos.concat %x, %x axis 0 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<4x3xf32>
  return
}

func.func @windows(%x: tensor<8xf32>, %part: tensor<3xf32>, %w: tensor<2x3xf32>, %start: tensor<i32>, %i: index) {
  %0 = topos.narrow %x axis 0 start 1 len 3 : tensor<8xf32> -> tensor<3xf32>
  %1 = topos.pad %part axis 0 start 1 full_extent 8 : tensor<3xf32> -> tensor<8xf32>
  %2 = topos.narrow_at %x, %start axis 0 len 3 : tensor<8xf32>, tensor<i32> -> tensor<3xf32>
  %3 = topos.update_at %x, %part, %i axis 0 : tensor<8xf32>, tensor<3xf32>, index -> tensor<8xf32>
  %4 = topos.unfold %x axis 0 size 3 step 3 dilation 2 : tensor<8xf32> -> tensor<2x3xf32>
  %5 = topos.fold %w axis 0 size 3 step 3 dilation 2 extent 8 : tensor<2x3xf32> -> tensor<8xf32>
  return
}

func.func @rows(%indices: tensor<4xi32>, %s: !topos.selection<4x2>, %table: tensor<2x3xf32>, %rows: tensor<4xf32>) {
  %0 = topos.selection %indices vocab 5 : tensor<4xi32> -> !topos.selection<4x5>
  %1 = topos.one_hot %s : !topos.selection<4x2> -> tensor<4x2xf64>
  %2 = topos.gather %table, %s : tensor<2x3xf32>, !topos.selection<4x2> -> tensor<4x3xf32>
  %3 = topos.scatter %rows, %s : tensor<4xf32>, !topos.selection<4x2> -> tensor<2xf32>
  return
}

func.func @generic(%any: tensor<*xf32>, %some: tensor<?x3xf32>, %all: tensor<2x3xf32>, %s: !topos.selection<?x?>) {
  %0 = topos.add %any, %any : tensor<*xf32>
  %1 = topos.mul %some, %all : (tensor<?x3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  %2 = topos.gather %some, %s : tensor<?x3xf32>, !topos.selection<?x?> -> tensor<?x3xf32>
  return
}

func.func @requests(%x: tensor<f32>) {
  %0:2 = topos.grad @identity(%x) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  %1:2 = topos.vjp @identity(%x) wrt [0] seeds(%x) : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  %2:2 = topos.jvp @identity(%x) wrt [0] tangents(%x) : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

func.func private @identity(tensor<f32> {topos.parameter = "x"}) -> (tensor<f32> {topos.in_place = 0})
    attributes {topos.custom_vjp = @rule}

func.func private @rule(tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32> {topos.unreached})
