//! Samples the posterior of Rubin's eight schools (1981) with nuts-rs.

use egrad::nuts::LogDensity;
use egrad::prelude::*;
use nuts_rs::rand::SeedableRng;
use nuts_rs::rand::rngs::StdRng;
use nuts_rs::{Chain, CpuMath, DiagNutsSettings, Settings};

/// What coaching did to the scores at each school, and the standard errors of that.
const EFFECTS: [f64; 8] = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];
const ERRORS: [f64; 8] = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];
const DRAWS: usize = 10_000;

fn normal(z: Tensor) -> Tensor {
    -0.5 * z.square().sum()
}

/// The priors of the mean effect and of its spread, with the factor for sampling the spread's logarithm.
fn log_prior(mu: Tensor, log_tau: Tensor) -> Tensor {
    normal(mu / 5.0) - (log_tau.exp() / 5.0).square().log1p() + log_tau
}

/// Each school's effect is `mu + tau*z`, which is easier to sample than the effect itself.
fn log_posterior(x: Tensor) -> Tensor {
    let (mu, log_tau, z) = (x.slice(0), x.slice(1), x.slice(2..));
    log_prior(mu, log_tau) + normal(z) + normal((constant(EFFECTS) - mu - log_tau.exp() * z) / constant(ERRORS))
}

/// The means of `mu` and `tau` by quadrature, with the schools' own effects integrated out.
fn exact_means() -> egrad::Result<Vec<f64>> {
    let marginal = |mu: Tensor, log_tau: Tensor| {
        let spread = (constant(ERRORS).square() + (2.0 * log_tau).exp()).sqrt();
        log_prior(mu, log_tau) + normal((constant(EFFECTS) - mu) / spread) - spread.log().sum()
    };
    let (mus, log_taus) = (arange(-20.0, 30.0, 0.25), arange(-12.0, 6.0, 0.1));
    let weights = vmap(|mu| vmap(|log_tau| marginal(mu, log_tau))(log_taus))(mus).softmax(..);
    stack([einsum("ij,i->", [weights, mus]), einsum("ij,j->", [weights, log_taus.exp()])], 0).eval()?.into_vec()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let settings = DiagNutsSettings { num_tune: 1000, ..DiagNutsSettings::default() };
    let mut chain =
        settings.new_chain(0, CpuMath::new(LogDensity::new(10, log_posterior)?), &mut StdRng::seed_from_u64(1))?;
    chain.set_position(&[0.1; 10])?;

    let mut means = [0.0; 2];
    for number in 0..settings.num_tune as usize + DRAWS {
        let (draw, _) = chain.draw()?;
        if number >= settings.num_tune as usize {
            means = [means[0] + draw[0] / DRAWS as f64, means[1] + draw[1].exp() / DRAWS as f64];
        }
    }
    let exact = exact_means()?;
    println!("mu and tau: {means:.2?} by sampling, {exact:.2?} by quadrature");
    assert!(means.iter().zip(exact).all(|(sampled, exact)| (sampled - exact).abs() < 0.25));
    Ok(())
}
