//! Trains a classifier from a TFRecord file, with a progress bar and a loss curve in TensorBoard.
//!
//! `cargo run --release --example classifier out`, and then `tensorboard --logdir out`. It first writes `out/strokes.tfrecord`:
//! noisy pictures of a stroke in one of four directions.

use std::path::{Path, PathBuf};

use egrad::prelude::*;
use egrad::summary::FileWriter;
use egrad::tfrecord::{ByteOrder, Compression, Example, Feature, FixedLen, RecordReader, RecordWriter, batches};
use indicatif::{ProgressBar, ProgressStyle};

const SIDE: usize = 8;
const CLASSES: usize = 4;
const HIDDEN: usize = 32;
const EXAMPLES: usize = 2000;
const BATCH: usize = 50;
const EPOCHS: usize = 10;

egrad::tree! {
    struct Network<T> {
        hidden: T,
        output: T,
    }
}

/// Numbers from 0 to 1 that look random and are the same on every run.
fn noise() -> impl FnMut() -> f32 {
    let mut state = 1u64;
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 40) as f32 / (1 << 24) as f32
    }
}

fn write_strokes(path: &Path, count: usize, noise: &mut impl FnMut() -> f32) -> egrad::Result<()> {
    let mut writer = RecordWriter::create(path, Compression::Gzip)?;
    for label in (0..CLASSES).cycle().take(count) {
        let offset = (noise() * SIDE as f32) as usize;
        let pixels = (0..SIDE * SIDE).map(|position| {
            let (row, column) = (position / SIDE, position % SIDE);
            let is_on_stroke = [row, column, row + column, SIDE + row - column][label] % SIDE == offset;
            (150.0 * noise() + if is_on_stroke { 100.0 } else { 0.0 }) as u8
        });
        let picture = Feature::raw(&pixels.collect::<Vec<_>>().into(), ByteOrder::Little);
        writer.write_example(&Example::new().with("picture", picture).with("label", label as i64))?;
    }
    writer.finish()
}

fn read_strokes(path: &Path, batch: usize) -> egrad::Result<impl Iterator<Item = egrad::Result<[Array; 2]>>> {
    let features = [FixedLen::raw("picture", DType::U8, ByteOrder::Little, [SIDE, SIDE]), FixedLen::int64("label", [])];
    Ok(batches(RecordReader::open(path)?.examples(), features, batch))
}

fn logits(network: &Network<Tensor>, pictures: Tensor) -> Tensor {
    let pixels = pictures.reshape((-1, SIDE * SIDE)).cast(DType::F32) / 128.0 - 0.7;
    pixels.matmul(network.hidden).relu().matmul(network.output)
}

fn loss(network: &Network<Tensor>, [pictures, labels]: [Tensor; 2]) -> Tensor {
    -(labels.one_hot(CLASSES, DType::F32) * logits(network, pictures).log_softmax(-1)).sum_over(-1).mean()
}

fn main() -> egrad::Result<()> {
    let scratch = tempfile::tempdir()?;
    // `cargo test` passes on its own options and filters, which are no folders.
    let given = std::env::args_os().nth(1).filter(|_| !cfg!(test));
    let folder = given.map_or_else(|| scratch.path().to_owned(), PathBuf::from);
    let mut log = FileWriter::create(&folder)?;
    let (mut noise, [train, test]) =
        (noise(), ["strokes", "held_out"].map(|name| folder.join(name).with_extension("tfrecord")));
    write_strokes(&train, EXAMPLES, &mut noise)?;
    write_strokes(&test, EXAMPLES / 4, &mut noise)?;

    let mut weights =
        |rows, columns| Array::new([rows, columns], (0..rows * columns).map(|_| 0.4 * (noise() - 0.5)).collect());
    let mut network = Network { hidden: weights(SIDE * SIDE, HIDDEN)?, output: weights(HIDDEN, CLASSES)? };
    let mut state = Adam::new(0.01).init(&network)?;
    let step = jit(|(network, state, batch): (Network<Tensor>, OptimizerState<Tensor>, [Tensor; 2])| {
        let (loss, gradients) = value_and_grad(|network| loss(&network, batch))(network.map_leaves(|&it| it));
        (loss, Adam::new(0.01).update(&network, &gradients, &state))
    });

    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}  {msg}").expect("a valid template");
    let progress = ProgressBar::new((EPOCHS * EXAMPLES / BATCH) as u64).with_style(style);
    for epoch in 1..=EPOCHS {
        for batch in read_strokes(&train, BATCH)? {
            let loss;
            (loss, (network, state)) = step.call((&network, &state, &batch?))?;
            log.add_scalar("loss", &loss, progress.position())?;
            progress.set_message(format!("epoch {epoch}, loss {:.3}", loss.item::<f32>()?));
            progress.inc(1);
        }
        log.add_histogram("hidden", &network.hidden, progress.position())?;
    }
    progress.finish();

    let accuracy = jit(|(network, [pictures, labels]): (Network<Tensor>, [Tensor; 2])| {
        logits(&network, pictures).argmax_over(-1).eq(labels).cast(DType::F32).mean()
    });
    let held_out = read_strokes(&test, usize::MAX)?.next().expect("one batch of all examples")?;
    let accuracy = accuracy.call((&network, &held_out))?.item::<f32>()?;
    println!("{:.1}% of the held-out pictures are classified right", 100.0 * accuracy);
    assert!(accuracy > 0.9);
    log.flush()
}
