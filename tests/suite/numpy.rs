//! `.npy` and `.npz`. NumPy wrote the files in `data/numpy`.

use std::fs::{self, File};
use std::io::Cursor;

use egrad::prelude::*;
use egrad::{ErrorKind, Result, npy};

use crate::support::data;

fn counting(dtype: DType) -> Array {
    Array::new([2, 3, 4], (0..24).collect()).unwrap().cast(dtype)
}

#[test]
fn every_order_and_dtype_is_read() -> Result<()> {
    assert_eq!(npy::read(File::open(data("numpy/fortran_big_endian_f64.npy"))?)?, counting(DType::F64));
    let wanted = [
        ("f32", counting(DType::F32)),
        ("i32", counting(DType::I32)),
        ("i64", counting(DType::I64)),
        ("u8", counting(DType::U8)),
        ("mask", Array::from([true, false])),
        ("scalar", Array::from(2.5)),
        ("empty", Array::zeros(DType::F64, [0, 3])?),
    ];
    let read = npy::read_npz(File::open(data("numpy/compressed.npz"))?)?;
    assert_eq!(read, wanted.map(|(name, array)| (name.to_owned(), array)));

    let mut rewritten = Cursor::new(Vec::new());
    npy::write_npz(&mut rewritten, read.iter().map(|(name, array)| (name, array)))?;
    assert_eq!(npy::read_npz(rewritten)?, read);
    Ok(())
}

fn file(dtype: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}}}\n");
    [&b"\x93NUMPY\x01\x00"[..], &(text.len() as u16).to_le_bytes(), text.as_bytes(), data].concat()
}

#[test]
fn narrow_dtypes_are_widened() -> Result<()> {
    let halves = [0x3c00u16, 0xc100, 0x7bff, 0x0001, 0x03ff, 0xfc00];
    let tiny = 0.5f32.powi(24);
    let cases: [(&str, &[u8], Array); 8] = [
        (
            "<f2",
            &halves.map(u16::to_le_bytes).concat(),
            [1.0, -2.5, 65504.0, tiny, 1023.0 * tiny, f32::NEG_INFINITY].into(),
        ),
        (">f2", &[0x3e, 0x00], [1.5f32].into()),
        ("<V2", &[0xc0, 0xbf], [-1.5f32].into()),
        ("|i1", &[0x80, 0x7f], [-128, 127].into()),
        (">i2", &[0xff, 0xfe], [-2].into()),
        ("<u2", &[0xff; 2], [65535].into()),
        ("<u4", &[0xff; 4], [i64::from(u32::MAX)].into()),
        ("<u8", &i64::MAX.to_le_bytes(), [i64::MAX].into()),
    ];
    for (dtype, data, wanted) in cases {
        assert_eq!(npy::read(&file(dtype, &wanted.shape().to_string(), data)[..])?, wanted, "{dtype}");
    }
    assert!(npy::read(&file("<f2", "()", &[0x00, 0x7e])[..])?.item::<f32>()?.is_nan());
    Ok(())
}

#[test]
fn what_cannot_be_widened_is_named() {
    for (dtype, cause) in [("<c8", "<c8"), ("|V2", "|V2"), ("<u8", "18446744073709551615")] {
        let error = npy::read(&file(dtype, "()", &[0xff; 8])[..]).unwrap_err();
        assert!(error.kind() == ErrorKind::DType && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_damaged_file_is_an_error_and_never_a_panic() -> Result<()> {
    let array = fs::read(data("numpy/fortran_big_endian_f64.npy"))?;
    assert!((0..array.len()).all(|end| npy::read(&array[..end]).is_err()));
    let header = |shape: &str| file("<f8", shape, &[0; 8]);
    assert_eq!(npy::read(&header("(99999999999999,)")[..]).unwrap_err().kind(), ErrorKind::Parse);
    assert_eq!(npy::read(&header("(1,)")[..])?, Array::from([0.0]));
    for shape in ["(4294967296, 4294967296, 4294967296)", "(-1,)", "(0,)", &"(".repeat(20_000)] {
        assert!(npy::read(&header(shape)[..]).is_err(), "{shape}");
    }

    // Whatever byte is flipped, the archive is refused or its checksummed arrays are intact.
    let archive = fs::read(data("numpy/compressed.npz"))?;
    let intact = npy::read_npz(Cursor::new(&archive))?;
    for position in 0..archive.len() {
        let mut damaged = archive.clone();
        damaged[position] ^= 0x10;
        let read = npy::read_npz(Cursor::new(damaged)).unwrap_or_default();
        assert!(read.iter().all(|(_, array)| intact.iter().any(|(_, original)| original == array)));
    }
    Ok(())
}
