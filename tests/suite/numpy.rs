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

#[test]
fn an_unsupported_dtype_is_named() -> Result<()> {
    let error = npy::read(File::open(data("numpy/float16.npy"))?).unwrap_err();
    assert!(error.kind() == ErrorKind::DType && error.to_string().contains("<f2"), "{error}");
    Ok(())
}

#[test]
fn a_damaged_file_is_an_error_and_never_a_panic() -> Result<()> {
    let array = fs::read(data("numpy/fortran_big_endian_f64.npy"))?;
    assert!((0..array.len()).all(|end| npy::read(&array[..end]).is_err()));
    let header = |shape: &str| {
        let text = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}\n");
        [&b"\x93NUMPY\x01\x00"[..], &(text.len() as u16).to_le_bytes(), text.as_bytes(), &[0; 8]].concat()
    };
    assert_eq!(npy::read(&header("(1,)")[..])?, Array::from([0.0]));
    for shape in ["(99999999999999,)", "(4294967296, 4294967296, 4294967296)", "(-1,)", "(0,)", &"(".repeat(20_000)] {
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
