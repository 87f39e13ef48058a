//! Values as TensorBoard's dashboards read them.

use std::io::Cursor;

use super::{Dashboard, Logged};
use crate::data::{Array, DType};
use crate::error::{Result, ensure, error};
use crate::tensorflow::proto::TensorProto;
use crate::tensorflow::proto::event::{Audio, Histogram, Image, Metadata, Value};

/// As many as TensorBoard draws.
const BUCKETS: usize = 30;

/// One value; or for a batch of images or sounds, one for each, with its position after the tag.
pub(super) fn values(Logged { tag, dashboard }: &Logged, array: &Array) -> Result<Vec<Value>> {
    let layout = dashboard.layout(&array.ty())?;
    let tagged = Value { tag: tag.clone(), ..Value::default() };
    let batch = |value: &dyn Fn(&[f64]) -> Result<Value>| {
        let (all, count) = (floats(array)?, layout.shape[0]);
        let item = |position: usize| {
            let tag = if array.dims().rank() < layout.shape.rank() { tag.clone() } else { format!("{tag}/{position}") };
            Ok(Value { tag, ..value(&all[position * (all.len() / count)..][..all.len() / count])? })
        };
        (0..count).map(item).collect()
    };
    Ok(vec![match *dashboard {
        Dashboard::Scalar => Value { simple_value: Some(array.get(0).to()), ..tagged },
        Dashboard::Histogram => Value { histo: Some(histogram(&floats(array)?)?), ..tagged },
        Dashboard::Text => {
            Value { tensor: Some(TensorProto::string(array.bytes())), metadata: Some(Metadata::text()), ..tagged }
        }
        Dashboard::Image => {
            let picture = |pixels: &[f64]| image(pixels, &layout.shape[1..], layout.dtype);
            return batch(&|pixels| Ok(Value { image: Some(picture(pixels)?), ..Value::default() }));
        }
        Dashboard::Audio { sample_rate } => {
            let sound = |samples: &[f64]| audio(samples, layout.shape[2], sample_rate);
            return batch(&|samples| Ok(Value { audio: Some(sound(samples)?), ..Value::default() }));
        }
    }])
}

fn floats(array: &Array) -> Result<Vec<f64>> {
    array.cast(DType::F64).into_vec()
}

fn check_finite(values: &[f64]) -> Result<()> {
    let bad = values.iter().filter(|value| !value.is_finite()).count();
    ensure!(bad == 0, NotFinite, "{bad} of the {} values are NaN or infinite", values.len());
    Ok(())
}

/// The least and the greatest of the finite values.
fn range(values: &[f64]) -> (f64, f64) {
    let finite = values.iter().filter(|value| value.is_finite());
    finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), &value| (min.min(value), max.max(value)))
}

fn histogram(values: &[f64]) -> Result<Histogram> {
    check_finite(values)?;
    if values.is_empty() {
        return Ok(Histogram::default());
    }
    let (min, max) = range(values);
    let buckets = if min < max { BUCKETS } else { 1 };
    // `max - min` may overflow.
    let width = max / buckets as f64 - min / buckets as f64;
    let inner_edges = std::iter::successors(Some(min + width), |edge| Some((edge + width).min(max)));
    let bucket_limit: Vec<_> = inner_edges.take(buckets - 1).chain([max]).collect();
    let mut bucket = vec![0.0; buckets];
    for &value in values {
        bucket[bucket_limit[..buckets - 1].partition_point(|&limit| limit <= value)] += 1.0;
    }
    let (sum, sum_squares) = (values.iter().sum(), values.iter().map(|value| value * value).sum());
    Ok(Histogram { min, max, num: values.len() as f64, sum, sum_squares, bucket_limit, bucket })
}

fn image(pixels: &[f64], lens: &[usize], dtype: DType) -> Result<Image> {
    let &[height, width, channels] = lens else { unreachable!("the layout has all axes") };
    let (zero, scale) = match range(pixels) {
        _ if dtype == DType::U8 => (0.0, 1.0),
        (min, max) if min >= 0.0 => (0.0, 255.0 / max.max(1.0)),
        (min, max) => (128.0, 127.0 / max.max(-min)),
    };
    // What is not finite is red, so a grey image that has any needs colours.
    let channels_shown = if channels == 1 && pixels.iter().any(|value| !value.is_finite()) { 3 } else { channels };
    let mut bytes = Vec::with_capacity(height * width * channels_shown);
    for pixel in pixels.chunks_exact(channels) {
        if pixel.iter().all(|value| value.is_finite()) {
            bytes.extend(pixel.iter().cycle().take(channels_shown).map(|value| (zero + value * scale).round() as u8));
        } else {
            bytes.extend(&[255, 0, 0, 255][..channels_shown]);
        }
    }
    let mut png = Vec::new();
    let mut encoder = png::Encoder::new(&mut png, width as u32, height as u32);
    encoder.set_color(match channels_shown {
        1 => png::ColorType::Grayscale,
        3 => png::ColorType::Rgb,
        _ => png::ColorType::Rgba,
    });
    let written =
        encoder.write_header().and_then(|mut writer| writer.write_image_data(&bytes).and_then(|()| writer.finish()));
    written.map_err(|cause| error!(Limit, "cannot make a PNG: {cause}"))?;
    Ok(Image {
        height: height as i32,
        width: width as i32,
        colorspace: channels_shown as i32,
        encoded_image_string: png,
    })
}

fn audio(samples: &[f64], channels: usize, sample_rate: u32) -> Result<Audio> {
    check_finite(samples)?;
    let mut wav = Cursor::new(Vec::new());
    let format = hound::WavSpec {
        channels: channels as u16,
        sample_rate,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let written = hound::WavWriter::new(&mut wav, format).and_then(|mut writer| {
        samples.iter().try_for_each(|sample| writer.write_sample((sample * 32768.0).round() as i16))?;
        writer.finalize()
    });
    written.map_err(|cause| error!(Limit, "cannot make a WAV file: {cause}"))?;
    Ok(Audio {
        sample_rate: sample_rate as f32,
        num_channels: channels as i64,
        length_frames: (samples.len() / channels) as i64,
        encoded_audio_string: wav.into_inner(),
        content_type: "audio/wav".to_owned(),
    })
}
