//! Steers an arm to a point, with a Jacobian that `build.rs` has generated: `cargo run --package ahead_of_time`.

mod generated {
    include!(concat!(env!("OUT_DIR"), "/arm.rs"));
}

const LENGTHS: [f64; 3] = [1.0, 0.8, 0.5];
const GOAL: [f64; 2] = [0.4, 1.6];

fn dot(a: &[f64; 3], b: &[f64; 3]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn main() {
    let (mut angles, mut tip, mut jacobian) = ([0.5, 0.6, 0.7], [0.0; 2], [[0.0; 3]; 2]);
    // Newton's method, with the shortest step that closes the gap: Jᵀ (J Jᵀ)⁻¹ gap.
    for _ in 0..6 {
        generated::arm(&angles, &LENGTHS, &mut tip, &mut jacobian);
        let ([x, y], gap) = (&jacobian, [GOAL[0] - tip[0], GOAL[1] - tip[1]]);
        let (xx, xy, yy) = (dot(x, x), dot(x, y), dot(y, y));
        let [along_x, along_y] =
            [yy * gap[0] - xy * gap[1], xx * gap[1] - xy * gap[0]].map(|it| it / (xx * yy - xy * xy));
        angles = std::array::from_fn(|joint| angles[joint] + along_x * x[joint] + along_y * y[joint]);
    }
    println!("the angles {angles:.4?} put the tip at {tip:.4?}");
    // Only an exact Jacobian gets this near in so few steps.
    assert!((tip[0] - GOAL[0]).hypot(tip[1] - GOAL[1]) < 1e-14);
}
