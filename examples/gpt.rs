//! Trains a small GPT on the bytes of a text file, with a progress bar, and resumes from its checkpoint.
//!
//! `cargo run --release --example gpt TEXT CHECKPOINT STEPS` trains until that step and then writes some text. Stop it at
//! any time: the same command goes on from the last checkpoint. Without arguments it learns a licence, and checks that a run
//! that was stopped ends with the same bits as one that was not.

use std::path::Path;

use egrad::prelude::*;
use egrad::{nn, random};
use indicatif::{ProgressBar, ProgressStyle};

const BYTES: usize = 256;
const CONTEXT: usize = 32;
const WIDTH: usize = 64;
const HEADS: usize = 4;
const LAYERS: usize = 2;
const BATCH: usize = 16;
const STEPS_BETWEEN_CHECKPOINTS: i64 = 50;

/// The weights of a model, which both of its passes read.
struct Model {
    bytes: Tensor,
    positions: Tensor,
    blocks: Vec<Block>,
    norm: [Tensor; 2],
}

struct Block {
    norms: [[Tensor; 2]; 2],
    query_key_value: Tensor,
    mix: Tensor,
    up: Tensor,
    down: Tensor,
}

impl Model {
    fn new() -> Self {
        let mut seeds = 0..;
        let mut matrix = |name: &str, shape: [usize; 2]| {
            Variable::new(name, 0.05 * random::normal(random::key(seeds.next().unwrap_or(0)), DType::F32, shape)).read()
        };
        let norm = |scope: &str| {
            let vectors = || [("gain", ones(DType::F32, [WIDTH])), ("bias", zeros(DType::F32, [WIDTH]))];
            name_scope(scope, || vectors().map(|(name, start)| Variable::new(name, start).read()))
        };
        let (bytes, positions) = (matrix("bytes", [BYTES, WIDTH]), matrix("positions", [CONTEXT, WIDTH]));
        let mut block = || Block {
            norms: ["before_attention", "before_up"].map(norm),
            query_key_value: matrix("query_key_value", [WIDTH, 3 * WIDTH]),
            mix: matrix("mix", [WIDTH, WIDTH]),
            up: matrix("up", [WIDTH, 4 * WIDTH]),
            down: matrix("down", [4 * WIDTH, WIDTH]),
        };
        let blocks = (0..LAYERS).map(|layer| name_scope(&format!("block{layer}"), &mut block)).collect();
        Self { bytes, positions, blocks, norm: norm("last") }
    }

    /// For each position of `[examples, CONTEXT]` bytes, the logits of the next. Training gives a key for dropout.
    fn logits(&self, bytes: Tensor, key: Option<Tensor>) -> Tensor {
        let x = self.bytes.gather(bytes, 0) + self.positions;
        let x = self.blocks.iter().fold(key.map_or(x, |key| nn::dropout(key, x, 0.05)), |x, block| block.apply(x));
        normalized(x, self.norm).matmul(self.bytes.transpose())
    }
}

impl Block {
    fn apply(&self, x: Tensor) -> Tensor {
        let projected = normalized(x, self.norms[0]).matmul(self.query_key_value);
        let by_head = projected.reshape((-1, CONTEXT, 3, HEADS, WIDTH / HEADS)).permute([2, 0, 3, 1, 4]);
        let attended =
            nn::attention(by_head.slice(0), by_head.slice(1), by_head.slice(2), Some(nn::causal_mask(CONTEXT)));
        let x = x + attended.permute([0, 2, 1, 3]).reshape(x.shape()).matmul(self.mix);
        x + nn::gelu_tanh(normalized(x, self.norms[1]).matmul(self.up)).matmul(self.down)
    }
}

fn normalized(x: Tensor, [gain, bias]: [Tensor; 2]) -> Tensor {
    nn::layer_norm(x, gain, bias, 1e-5)
}

/// The step count is a variable and the source of every key, so a checkpoint knows the next batch.
fn build(text: &[u8]) -> egrad::Result<Graph> {
    let graph = Graph::new();
    graph.as_default(|| {
        let (model, step, text) = (Model::new(), Variable::untrainable("step", 0i64), constant(text.to_vec()));
        let [for_batch, for_dropout] = random::split(step.read());
        let starts = random::integers(for_batch, 0, text.dim(0).saturating_sub(CONTEXT), [BATCH]);
        let windows = vmap(|start| text.dynamic_slice(start, CONTEXT + 1, 0))(starts);
        let logits = model.logits(windows.slice((.., ..-1)), Some(for_dropout));
        let loss = nn::cross_entropy(logits, windows.slice((.., 1..))).mean().named("loss");
        let learning_rate = 6e-3 * ((step.read() + 1).cast(DType::F32) / 20.0).minimum(1.0);
        let _ =
            group((AdamW::new(learning_rate, 0.01).clipped(1.0).minimize(loss), step.assign_add(1))).named("advance");

        // The greatest logit plus Gumbel noise is a draw from the softmax.
        let (prompt, key) = (input("prompt", DType::U8, [CONTEXT]), input("key", DType::I64, []));
        let (likeliest, candidates) = model.logits(prompt.expand_dims(0), None).slice((0, -1)).top_k(5, 0);
        let noise = -(-random::uniform(key, DType::F32, [5]).log()).log();
        let _ = candidates.gather((likeliest + noise).argmax(), 0).cast(DType::U8).named("next");
    })?;
    Ok(graph)
}

/// Goes on from the checkpoint, if there is one.
fn train_until(last_step: i64, text: &[u8], checkpoint: &Path) -> egrad::Result<Session> {
    let mut session = Session::new(&build(text)?);
    if checkpoint.exists() {
        session.restore(checkpoint)?;
    }
    let first_step = session.run("step")?.item::<i64>()?;
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}  {msg}").expect("a valid template");
    let progress = ProgressBar::new(last_step as u64).with_style(style).with_position(first_step as u64);
    for step in first_step + 1..=last_step {
        let (loss, _) = session.run(("loss", "advance"))?;
        progress.set_message(format!("loss {:.3}", loss.item::<f32>()?));
        progress.inc(1);
        if step % STEPS_BETWEEN_CHECKPOINTS == 0 || step == last_step {
            session.save(checkpoint)?;
        }
    }
    progress.finish();
    Ok(session)
}

fn write_on(session: &mut Session, text: &[u8]) -> egrad::Result<()> {
    let mut written = text[text.len() - CONTEXT..].to_vec();
    for key in 0..200i64 {
        let feeds = [("prompt", Array::from(written[written.len() - CONTEXT..].to_vec())), ("key", key.into())];
        written.push(session.run_with("next", feeds)?.item()?);
    }
    println!("{}", String::from_utf8_lossy(&written));
    Ok(())
}

/// The loss of the best guess that looks at no context.
fn entropy(text: &[u8]) -> f32 {
    let shares = (0..=u8::MAX).map(|byte| text.iter().filter(|&&it| it == byte).count() as f32 / text.len() as f32);
    shares.filter(|&share| share > 0.0).map(|share| -share * share.ln()).sum()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `cargo test` passes on its own options and filters.
    let arguments: Vec<_> = std::env::args().skip(1).filter(|_| !cfg!(test)).collect();
    let read = |path: &str| match std::fs::read(path) {
        Ok(text) if text.len() > CONTEXT => Ok(text),
        Ok(_) => Err(format!("{path} needs more than {CONTEXT} bytes")),
        Err(error) => Err(format!("cannot read {path}: {error}")),
    };
    if !arguments.is_empty() {
        let [text, checkpoint, steps] = &arguments[..] else {
            return Err("give TEXT CHECKPOINT STEPS, or nothing".into());
        };
        let text = read(text)?;
        return Ok(write_on(&mut train_until(steps.parse()?, &text, checkpoint.as_ref())?, &text)?);
    }

    let (text, folder) = (read(concat!(env!("CARGO_MANIFEST_DIR"), "/LICENSE-APACHE"))?, tempfile::tempdir()?);
    let [unbroken, resumed] = ["unbroken", "resumed"].map(|run| folder.path().join(run));
    train_until(200, &text, &unbroken)?;
    train_until(70, &text, &resumed)?;
    let mut session = train_until(200, &text, &resumed)?;
    let loss = session.run("loss")?.item::<f32>()?;
    println!("the loss is {loss:.2}, and {:.2} without context", entropy(&text));
    assert!(loss < 0.7 * entropy(&text), "the model did not learn");
    assert!(std::fs::read(&unbroken)? == std::fs::read(&resumed)?, "the two runs differ");
    Ok(write_on(&mut session, &text)?)
}
