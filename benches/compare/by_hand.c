// The yardstick: each loss and its gradient, derived on paper and fused into one pass.
// A function takes a workload's inputs, then a place for the loss, then one for each gradient.

#include <math.h>
#include <string.h>

#define M (1 << 20)

typedef const float *restrict floats;
typedef float *restrict floats_out;
typedef const double *restrict doubles;
typedef double *restrict doubles_out;

void poly(floats x, floats_out loss, floats_out dx) {
    float sum = 0;
#pragma omp parallel for simd reduction(+ : sum)
    for (int i = 0; i < M; i++) {
        sum += ((3 * x[i] - 2) * x[i] + 1) * x[i];
        dx[i] = (9 * x[i] - 4) * x[i] + 1;
    }
    *loss = sum;
}

// (1 + tanh u)/2 is the sigmoid of 2u.
void gelu(floats x, floats_out loss, floats_out dx) {
    float sum = 0;
#pragma omp parallel for simd reduction(+ : sum)
    for (int i = 0; i < M; i++) {
        float v = x[i], gate = 1 / (1 + expf(-v * (1.5957691f + 0.0713548f * v * v)));
        sum += v * gate;
        dx[i] = gate + v * gate * (1 - gate) * (1.5957691f + 0.2140645f * v * v);
    }
    *loss = sum;
}

// The gradient is the Greeks: delta, theta and vega.
void black_scholes(doubles s, doubles t, doubles v, doubles k, doubles_out loss, doubles_out ds, doubles_out dt,
                   doubles_out dv) {
    double sum = 0;
#pragma omp parallel for simd reduction(+ : sum)
    for (int i = 0; i < M; i++) {
        double root = sqrt(t[i]), spread = v[i] * root, strike = k[i] * exp(-0.03 * t[i]);
        double d = (log(s[i] / k[i]) + (0.03 + 0.5 * v[i] * v[i]) * t[i]) / spread;
        double held = 0.5 + 0.5 * erf(d * M_SQRT1_2), paid = 0.5 + 0.5 * erf((d - spread) * M_SQRT1_2);
        double density = s[i] * exp(-0.5 * d * d) * 0.3989422804014327;
        sum += s[i] * held - strike * paid;
        ds[i] = held;
        dt[i] = density * v[i] / (2 * root) + 0.03 * strike * paid;
        dv[i] = density * root;
    }
    *loss = sum;
}

void cross_entropy(floats all_z, floats all_p, floats_out loss, floats_out all_dz) {
    enum { ROWS = 4096, CLASSES = 1000 };
    float sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int row = 0; row < ROWS; row++) {
        floats z = all_z + row * CLASSES, p = all_p + row * CLASSES;
        floats_out dz = all_dz + row * CLASSES;
        float max = -1e30f, weight = 0, mass = 0, dot = 0;
        for (int i = 0; i < CLASSES; i++) max = fmaxf(max, z[i]);
        for (int i = 0; i < CLASSES; i++) {
            weight += dz[i] = expf(z[i] - max);
            mass += p[i];
            dot += p[i] * z[i];
        }
        for (int i = 0; i < CLASSES; i++) dz[i] = (dz[i] * (mass / weight) - p[i]) / ROWS;
        sum += mass * (max + logf(weight)) - dot;
    }
    *loss = sum / ROWS;
}

void layer_norm(floats all_x, floats g, floats b, floats all_c, floats_out loss, floats_out all_dx, floats_out dg,
                floats_out db) {
    enum { ROWS = 4096, WIDTH = 768 };
    float sum = 0;
    memset(dg, 0, WIDTH * sizeof *dg);
    memset(db, 0, WIDTH * sizeof *db);
#pragma omp parallel for reduction(+ : sum, dg[:WIDTH], db[:WIDTH])
    for (int row = 0; row < ROWS; row++) {
        floats x = all_x + row * WIDTH, c = all_c + row * WIDTH;
        floats_out dx = all_dx + row * WIDTH;
        float mean = 0, squares = 0, shift = 0, stretch = 0;
        for (int i = 0; i < WIDTH; i++) mean += x[i];
        mean /= WIDTH;
        for (int i = 0; i < WIDTH; i++) squares += (x[i] - mean) * (x[i] - mean);
        float scale = 1 / sqrtf(squares / WIDTH + 1e-5f);
#pragma omp simd reduction(+ : sum, shift, stretch)
        for (int i = 0; i < WIDTH; i++) {
            float normal = (x[i] - mean) * scale;
            sum += c[i] * (normal * g[i] + b[i]);
            dg[i] += c[i] * normal;
            db[i] += c[i];
            shift += c[i] * g[i];
            stretch += c[i] * g[i] * normal;
        }
        for (int i = 0; i < WIDTH; i++)
            dx[i] = scale * (c[i] * g[i] - shift / WIDTH - (x[i] - mean) * scale * stretch / WIDTH);
    }
    *loss = sum;
}

// The sum is symmetric, so a body's gradient is twice what its own row gives.
void n_body(doubles p, doubles_out loss, doubles_out dp) {
    enum { BODIES = 1024 };
    double sum = 0, x[BODIES], y[BODIES], z[BODIES];
    for (int i = 0; i < BODIES; i++) x[i] = p[3 * i], y[i] = p[3 * i + 1], z[i] = p[3 * i + 2];
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < BODIES; i++) {
        double fx = 0, fy = 0, fz = 0;
        for (int j = 0; j < BODIES; j++) {
            double u = x[i] - x[j], v = y[i] - y[j], w = z[i] - z[j];
            double near = 1 / sqrt(u * u + v * v + w * w + 0.01), pull = -2 * near * near * near;
            sum += near;
            fx += pull * u, fy += pull * v, fz += pull * w;
        }
        dp[3 * i] = fx, dp[3 * i + 1] = fy, dp[3 * i + 2] = fz;
    }
    *loss = sum;
}

void logistic(floats w, floats all_x, floats all_y, floats_out loss, floats_out dw) {
    enum { ROWS = 100000, FEATURES = 64, BLOCK = 80 };
    float sum = 0;
    memset(dw, 0, FEATURES * sizeof *dw);
#pragma omp parallel for reduction(+ : sum, dw[:FEATURES])
    for (int first = 0; first < ROWS; first += BLOCK) {
        floats x = all_x + first * FEATURES, y = all_y + first;
        float z[BLOCK];
        for (int row = 0; row < BLOCK; row++) {
            float dot = 0;
            for (int i = 0; i < FEATURES; i++) dot += x[row * FEATURES + i] * w[i];
            z[row] = dot;
        }
        for (int row = 0; row < BLOCK; row++) {
            float decay = expf(-fabsf(z[row]));
            sum += fmaxf(z[row], 0) + logf(1 + decay) - y[row] * z[row];
            z[row] = ((z[row] > 0 ? 1 : decay) / (1 + decay) - y[row]) / ROWS;
        }
        for (int row = 0; row < BLOCK; row++)
            for (int i = 0; i < FEATURES; i++) dw[i] += z[row] * x[row * FEATURES + i];
    }
    *loss = sum / ROWS;
}
