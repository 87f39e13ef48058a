//! Trains a video classifier of separable 3-D convolutions, on clips that it first writes to a TFRecord file.
//!
//! In each clip a square drifts over noise, in one of four directions. No single frame tells which.

use std::collections::BTreeMap;
use std::path::Path;

use egrad::prelude::*;
use egrad::tfrecord::{ByteOrder, Compression, Example, Feature, RecordReader, RecordWriter};
use egrad::{nn, random};

const FRAMES: usize = 6;
const SIDE: usize = 12;
const DIRECTIONS: [[i64; 2]; 4] = [[0, 1], [1, 0], [0, -1], [-1, 0]];
const BATCH: usize = 32;
const EPOCHS: usize = 6;

/// Each filter is `[frames, rows, columns, channels in a group, channels of the result]`.
const SHAPES: [(&str, &[usize]); 5] = [
    ("space", &[1, 3, 3, 1, 8]),
    ("time", &[3, 1, 1, 8, 16]),
    ("depthwise", &[3, 3, 3, 1, 16]),
    ("pointwise", &[1, 1, 1, 16, 32]),
    ("dense", &[32, DIRECTIONS.len()]),
];

type Weights<T> = BTreeMap<&'static str, T>;

/// The frames of one clip as bytes, and its direction.
fn clip(key: Tensor) -> (Tensor, Tensor) {
    let [for_label, for_start, for_noise] = random::split(key);
    let label = random::integers(for_label, 0, DIRECTIONS.len(), []);
    let times = arange(0, FRAMES as i64, 1).expand_dims(1);
    let corners = random::integers(for_start, SIDE, 2 * SIDE, [2]) + times * constant(DIRECTIONS).gather(label, 0);
    let is_covered = ((corners.expand_dims(2) + SIDE - arange(0, SIDE as i64, 1)) % SIDE).lt(3);
    let square = is_covered.slice((.., 0)).expand_dims(2) & is_covered.slice((.., 1)).expand_dims(1);
    let noise = random::uniform(for_noise, DType::F32, [FRAMES, SIDE, SIDE]);
    ((100.0 * noise + 150.0 * square.cast(DType::F32)).cast(DType::U8), label)
}

fn write_clips(path: &Path, seeds: std::ops::Range<i64>) -> egrad::Result<()> {
    let (mut writer, generate) = (RecordWriter::create(path, Compression::None)?, jit(clip));
    for seed in seeds {
        let (frames, label) = generate.call(seed)?;
        let frames = Feature::raw(&frames, ByteOrder::Little);
        writer.write_example(&Example::new().with("frames", frames).with("label", label.item::<i64>()?))?;
    }
    writer.finish()
}

/// Batches of clips, and of their labels.
fn read_clips(path: &Path) -> egrad::Result<Vec<[Array; 2]>> {
    let examples = RecordReader::open(path)?.examples().collect::<egrad::Result<Vec<_>>>()?;
    let batch = |examples: &[Example]| {
        let (mut pixels, mut labels) = (Vec::new(), Vec::new());
        for example in examples {
            pixels.extend(example.decode_raw("frames", DType::U8, ByteOrder::Little)?.into_vec::<u8>()?);
            let Some(Feature::Int64(label)) = example.get("label") else {
                panic!("each clip was written with a label")
            };
            labels.extend(label.iter().copied());
        }
        Ok([Array::new([examples.len(), FRAMES, SIDE, SIDE, 1], pixels)?, Array::from(labels)])
    };
    examples.chunks(BATCH).map(batch).collect()
}

fn initial_weights(key: Tensor) -> Weights<Tensor> {
    let weights = |(number, (name, shape)): (usize, (_, &[usize]))| {
        let fan_in: usize = shape[..shape.len() - 1].iter().product();
        (name, random::normal(random::fold_in(key, number), DType::F32, shape) * (2.0 / fan_in as f64).sqrt())
    };
    SHAPES.into_iter().enumerate().map(weights).collect()
}

/// One convolution is separated into space and time, and the next into each channel's own and a mixing of channels.
fn logits(w: &Weights<Tensor>, clips: Tensor) -> Tensor {
    let same = Conv::new().same();
    let x = (clips.cast(DType::F32) / 64.0 - 1.0).conv(w["space"], &same).conv(w["time"], &same).relu();
    let x = x.max_pool(&Pool::new([1, 2, 2]));
    let x = x.conv(w["depthwise"], &same.clone().groups(x.dim(-1))).conv(w["pointwise"], &same).relu();
    nn::layer_norm(x.mean_over([1, 2, 3]), 1.0, 0.0, 1e-5).matmul(w["dense"])
}

/// The loss, and how many clips are classified right.
fn judge(w: &Weights<Tensor>, [clips, labels]: [Tensor; 2]) -> (Tensor, Tensor) {
    let logits = logits(w, clips);
    (nn::cross_entropy(logits, labels).mean(), logits.argmax_over(-1).eq(labels).cast(DType::I32).sum())
}

fn main() -> egrad::Result<()> {
    let folder = tempfile::tempdir()?;
    let [train, held_out] = [("train", 0..640), ("held_out", 1000..1200)].map(|(name, seeds)| {
        let path = folder.path().join(name).with_extension("tfrecord");
        write_clips(&path, seeds).and_then(|()| read_clips(&path))
    });
    let (train, held_out) = (train?, held_out?);

    let optimizer = AdamW::new(0.01, 0.01).clipped(1.0);
    let step = jit(move |(w, state, batch): (Weights<Tensor>, OptimizerState<Tensor>, [Tensor; 2])| {
        let (gradients, right) = grad_with_aux(|w| judge(&w, batch))(w.clone());
        (optimizer.update(&w, &gradients, &state), right)
    });
    let mut weights = jit(initial_weights).call(0)?;
    let mut state = optimizer.init(&weights)?;
    for epoch in 1..=EPOCHS {
        let mut total = 0;
        for batch in &train {
            let right;
            ((weights, state), right) = step.call((&weights, &state, batch))?;
            total += right.item::<i32>()?;
        }
        println!("epoch {epoch}: {total} of {} right", train.len() * BATCH);
    }

    let count_right = jit(|(w, batch): (Weights<Tensor>, [Tensor; 2])| judge(&w, batch).1);
    let right =
        held_out.iter().map(|batch| count_right.call((&weights, batch))?.item::<i32>()).sum::<egrad::Result<i32>>()?;
    println!("{right} of the 200 held-out clips are classified right");
    assert!(right >= 190);
    Ok(())
}
