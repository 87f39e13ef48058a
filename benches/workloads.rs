//! The workloads of `docs/performance.md`: each a scalar loss, and the inputs that it is differentiated by.

use std::f64::consts::FRAC_1_SQRT_2;

use egrad::prelude::*;

const M: usize = 1 << 20;

pub struct Workload {
    pub name: &'static str,
    dtype: DType,
    inputs: &'static [Input],
    loss: fn(&[Tensor]) -> Tensor,
}

struct Input {
    shape: &'static [usize],
    /// Its elements are uniform on this.
    range: (f64, f64),
    has_gradient: bool,
}

const fn variable(shape: &'static [usize], range: (f64, f64)) -> Input {
    Input { shape, range, has_gradient: true }
}

const fn fixed(shape: &'static [usize], range: (f64, f64)) -> Input {
    Input { shape, range, has_gradient: false }
}

const WIDE: (f64, f64) = (-2.0, 2.0);

fn poly(x: &[Tensor]) -> Tensor {
    (3.0 * x[0].powi(3) - 2.0 * x[0].square() + x[0]).sum()
}

fn rosenbrock(x: &[Tensor]) -> Tensor {
    let (head, tail) = (x[0].slice(..-1), x[0].slice(1..));
    (100.0 * (tail - head.square()).square() + (1.0 - head).square()).sum()
}

fn gelu(x: &[Tensor]) -> Tensor {
    (0.5 * x[0] * (1.0 + (0.79788456 * (x[0] + 0.044715 * x[0].powi(3))).tanh())).sum()
}

fn black_scholes(inputs: &[Tensor]) -> Tensor {
    let [s, k, t, v] = [0, 1, 2, 3].map(|position| inputs[position]);
    let cdf = |x: Tensor| 0.5 + 0.5 * (x * FRAC_1_SQRT_2).erf();
    let spread = v * t.sqrt();
    let d = ((s / k).log() + (0.03 + v.square() / 2.0) * t) / spread;
    (s * cdf(d) - k * (-0.03 * t).exp() * cdf(d - spread)).sum()
}

fn cross_entropy(x: &[Tensor]) -> Tensor {
    -(x[1] * x[0].log_softmax(-1)).sum_over(-1).mean()
}

fn layer_norm(inputs: &[Tensor]) -> Tensor {
    let [x, c, g, b] = [0, 1, 2, 3].map(|position| inputs[position]);
    let d = x - x.mean_over(keep(-1));
    (c * (d / (d.square().mean_over(keep(-1)) + 1e-5).sqrt() * g + b)).sum()
}

fn n_body(p: &[Tensor]) -> Tensor {
    (1.0 / ((p[0].expand_dims(1) - p[0]).square().sum_over(-1) + 0.01).sqrt()).sum()
}

fn logistic(inputs: &[Tensor]) -> Tensor {
    let z = inputs[1].matmul(inputs[0]);
    (z.softplus() - inputs[2] * z).mean()
}

fn mlp(inputs: &[Tensor]) -> Tensor {
    let [w1, b1, w2, b2, x, p] = [0, 1, 2, 3, 4, 5].map(|position| inputs[position]);
    cross_entropy(&[(x.matmul(w1) + b1).relu().matmul(w2) + b2, p])
}

#[rustfmt::skip]
pub const WORKLOADS: &[Workload] = &[
    Workload { name: "poly_scalar", dtype: DType::F64, loss: poly, inputs: &[variable(&[], WIDE)] },
    Workload { name: "rosenbrock", dtype: DType::F64, loss: rosenbrock, inputs: &[variable(&[1000], WIDE)] },
    Workload { name: "poly", dtype: DType::F32, loss: poly, inputs: &[variable(&[M], WIDE)] },
    Workload { name: "gelu", dtype: DType::F32, loss: gelu, inputs: &[variable(&[M], WIDE)] },
    Workload { name: "black_scholes", dtype: DType::F64, loss: black_scholes, inputs: &[
        variable(&[M], (50.0, 150.0)), fixed(&[M], (50.0, 150.0)), variable(&[M], (0.1, 2.0)), variable(&[M], (0.1, 0.5)),
    ] },
    Workload { name: "cross_entropy", dtype: DType::F32, loss: cross_entropy, inputs: &[
        variable(&[4096, 1000], WIDE), fixed(&[4096, 1000], (0.0, 0.002)),
    ] },
    Workload { name: "layer_norm", dtype: DType::F32, loss: layer_norm, inputs: &[
        variable(&[4096, 768], WIDE), fixed(&[4096, 768], WIDE), variable(&[768], WIDE), variable(&[768], WIDE),
    ] },
    Workload { name: "n_body", dtype: DType::F64, loss: n_body, inputs: &[variable(&[1024, 3], WIDE)] },
    Workload { name: "logistic", dtype: DType::F32, loss: logistic, inputs: &[
        variable(&[64, 1], (-0.2, 0.2)), fixed(&[100_000, 64], WIDE), fixed(&[100_000, 1], (0.0, 1.0)),
    ] },
    Workload { name: "mlp", dtype: DType::F32, loss: mlp, inputs: &[
        variable(&[784, 256], (-0.05, 0.05)), variable(&[256], WIDE), variable(&[256, 10], (-0.1, 0.1)), variable(&[10], WIDE),
        fixed(&[128, 784], WIDE), fixed(&[128, 10], (0.0, 0.2)),
    ] },
];

impl Workload {
    pub fn named(name: &str) -> &'static Self {
        WORKLOADS.iter().find(|workload| workload.name == name).expect("a workload's name")
    }

    /// Traces the loss and its gradients.
    pub fn function(&self) -> egrad::Result<Function> {
        trace(|| {
            let inputs: Vec<_> = self.inputs.iter().map(|given| input("x", self.dtype, given.shape)).collect();
            let variables = inputs.iter().zip(self.inputs).filter(|(_, given)| given.has_gradient).map(|(&x, _)| x);
            let loss = (self.loss)(&inputs);
            (loss, loss.grad(variables.collect::<Vec<_>>()))
        })
    }

    pub fn arguments(&self) -> egrad::Result<Vec<Array>> {
        let mut state = 1u64;
        let mut uniform = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 11) as f64 / (1u64 << 53) as f64
        };
        let array = |&Input { shape, range: (low, high), .. }: &Input| {
            let values = (0..shape.iter().product()).map(|_: usize| low + (high - low) * uniform()).collect();
            Ok(Array::new(shape, values)?.cast(self.dtype))
        };
        self.inputs.iter().map(array).collect()
    }
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
