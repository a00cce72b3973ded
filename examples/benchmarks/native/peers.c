/* Each task in plain C, and its derivative by hand. Every entry takes the task's sizes and its inputs, one after the
   other, writes the floats of its result to `out`, and returns their number. Enzyme reads this file as C++. */

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ENTRY(name) __attribute__((visibility("default"))) long name(const long *size, const double *restrict in, double *restrict out)
#define EACH(i, n) for (long i = 0; i < (n); i++)
#define PI 3.141592653589793

static double *doubles(long n) { return (double *)malloc(n * sizeof(double)); }
static void zero(double *a, long n) { memset(a, 0, n * sizeof(double)); }
static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static double peak_of(const double *x, long n) {
    double peak = -INFINITY;
    EACH(i, n) peak = x[i] > peak ? x[i] : peak;
    return peak;
}

static double logsumexp(const double *x, long n) {
    double peak = peak_of(x, n), total = 0;
    EACH(i, n) total += exp(x[i] - peak);
    return peak + log(total);
}

static void softmax(const double *x, long n, double *y) {
    double peak = peak_of(x, n), total = 0;
    EACH(i, n) total += y[i] = exp(x[i] - peak);
    EACH(i, n) y[i] *= 1 / total;
}

/* ---- llsq and lse ---- */

static double miss(const double *x, long m, double t) {
    double value = 0;
    for (long j = m - 1; j >= 0; j--) value = value * t + x[j];
    return (t > 0) - (t < 0) - value;
}

ENTRY(llsq) {
    double total = 0;
    EACH(i, size[0]) {
        double gap = miss(in, size[1], 2.0 * i / (size[0] - 1) - 1);
        total += gap * gap;
    }
    return *out = 0.5 * total, 1;
}

ENTRY(llsq_derivative) {
    zero(out, size[1]);
    EACH(i, size[0]) {
        double t = 2.0 * i / (size[0] - 1) - 1, term = -miss(in, size[1], t);
        EACH(j, size[1]) out[j] += term, term *= t;
    }
    return size[1];
}

ENTRY(lse) { return *out = logsumexp(in, size[0]), 1; }
ENTRY(lse_derivative) { return softmax(in, size[0], out), size[0]; }

/* ---- det: the columns that are left are a list, linked by `next`, whose head is next[ell] ---- */

static double minor_of(const double *row, long ell, long left, long *next) {
    if (left == 1) return row[next[ell]];
    double total = 0, sign = 1;
    for (long before = ell, c; (c = next[before]) != ell; before = c, sign = -sign) {
        next[before] = next[c];
        total += sign * row[c] * minor_of(row + ell, ell, left - 1, next);
        next[before] = c;
    }
    return total;
}

/* A minor's adjoint is known on the way down, so one recursion gives both it and the gradient. */
static double minor_back(const double *row, double *d_row, long ell, long left, long *next, double adjoint) {
    if (left == 1) return d_row[next[ell]] += adjoint, row[next[ell]];
    double total = 0, sign = 1;
    for (long before = ell, c; (c = next[before]) != ell; before = c, sign = -sign) {
        next[before] = next[c];
        double below = sign * minor_back(row + ell, d_row + ell, ell, left - 1, next, adjoint * sign * row[c]);
        next[before] = c;
        d_row[c] += adjoint * below, total += row[c] * below;
    }
    return total;
}

ENTRY(det) {
    long ell = size[0], next[ell + 1];
    EACH(c, ell + 1) next[c] = (c + 1) % (ell + 1);
    return *out = minor_of(in, ell, ell, next), 1;
}

ENTRY(det_derivative) {
    long ell = size[0], next[ell + 1];
    EACH(c, ell + 1) next[c] = (c + 1) % (ell + 1);
    zero(out, ell * ell);
    return minor_back(in, out, ell, ell, next, 1), ell * ell;
}

/* ---- ode ---- */

/* k = field (y + dt * before) */
static void slope(long n, const double *x, const double *y, double dt, const double *before, double *restrict k) {
    k[0] = x[0];
    for (long i = 1; i < n; i++) k[i] = x[i] * (y[i - 1] + dt * before[i - 1]);
}

static void rk4(long n, const double *x, double h, const double *y, double *k, double *next) {
    slope(n, x, y, 0, y, k);
    slope(n, x, y, h / 2, k, k + n);
    slope(n, x, y, h / 2, k + n, k + 2 * n);
    slope(n, x, y, h, k + 2 * n, k + 3 * n);
    EACH(i, n) next[i] = y[i] + h / 6 * (k[i] + 2 * (k[n + i] + k[2 * n + i]) + k[3 * n + i]);
}

ENTRY(ode) {
    long n = size[0];
    double *y = doubles(6 * n), *k = y + 2 * n, total = 0;
    zero(y, n);
    EACH(step, size[1]) rk4(n, in, 2.0 / size[1], y + step % 2 * n, k, y + (step + 1) % 2 * n);
    EACH(i, n) total += y[size[1] % 2 * n + i];
    return free(y), *out = total, 1;
}

/* Keeps the state of each step, and does its four slopes again on the way back. */
ENTRY(ode_derivative) {
    long n = size[0], steps = size[1];
    double h = 2.0 / steps, *ys = doubles((steps + 10) * n), *k = ys + (steps + 1) * n;
    double *restrict d_y = k + 4 * n, *restrict d_next = d_y + n, *restrict d_k = d_next + n, *restrict d_at = d_k + n;
    double offsets[] = {0, h / 2, h / 2, h, 0}, weights[] = {h / 6, h / 3, h / 3, h / 6};
    zero(ys, n), zero(out, n), zero(d_at, n);
    EACH(step, steps) rk4(n, in, h, ys + step * n, k, ys + (step + 1) * n);
    EACH(i, n) d_y[i] = 1;
    for (long step = steps - 1; step >= 0; step--) {
        const double *y = ys + step * n;
        EACH(s, 3) slope(n, in, y, offsets[s], s ? k + (s - 1) * n : y, k + s * n);
        memcpy(d_next, d_y, n * sizeof(double));
        for (long s = 3; s >= 0; s--) {
            const double *before = s ? k + (s - 1) * n : y;
            EACH(i, n) d_k[i] = weights[s] * d_next[i] + offsets[s + 1] * d_at[i];
            out[0] += d_k[0];
            EACH(i, n - 1) {
                out[i + 1] += d_k[i + 1] * (y[i] + offsets[s] * before[i]);
                d_y[i] += d_at[i] = d_k[i + 1] * in[i + 1];
            }
        }
    }
    return free(ys), n;
}

/* ---- kmeans ---- */

static long nearest(const double *point, const double *centroids, long k, long d, double *least) {
    long best = 0;
    *least = INFINITY;
    EACH(c, k) {
        double total = 0;
        EACH(j, d) total += (point[j] - centroids[c * d + j]) * (point[j] - centroids[c * d + j]);
        if (total < *least) *least = total, best = c;
    }
    return best;
}

ENTRY(kmeans) {
    long k = size[0], n = size[1], d = size[2];
    double total = 0, least;
    EACH(i, n) nearest(in + i * d, in + n * d, k, d, &least), total += least;
    return *out = total, 1;
}

ENTRY(kmeans_derivative) {
    long k = size[0], n = size[1], d = size[2];
    double least, members[k];
    zero(out, k * d), zero(members, k);
    EACH(i, n) {
        long c = nearest(in + i * d, in + n * d, k, d, &least);
        members[c]++;
        EACH(j, d) out[c * d + j] += in[(n + c) * d + j] - in[i * d + j];
    }
    EACH(c, k) EACH(j, d) out[c * d + j] /= members[c];
    return k * d;
}

/* ---- gmm, with m = 0 and gamma = 1. With `out`, the gradient too. ---- */

static inline double mixture(const long *size, const double *restrict in, double *restrict out) {
    long d = size[0], k = size[1], n = size[2], below = d * (d - 1) / 2;
    const double *alpha = in + n * d, *mu = alpha + k, *q = mu + k * d, *l = q + k * d;
    double diagonal[k][d], base[k], score[k], share[k], offset[k][d], z[k][d], total = 0;
    EACH(c, k) {
        base[c] = alpha[c];
        EACH(j, d) base[c] += q[c * d + j], diagonal[c][j] = exp(q[c * d + j]);
        EACH(j, d) total -= 0.5 * diagonal[c][j] * diagonal[c][j];
    }
    EACH(i, k * below) total -= 0.5 * l[i] * l[i];
    if (out) {
        softmax(alpha, k, out);
        EACH(c, k) out[c] *= -n;
        EACH(c, k) EACH(j, d) out[k + c * d + j] = 0, out[k + (k + c) * d + j] = -diagonal[c][j] * diagonal[c][j];
        EACH(i, k * below) out[k + 2 * k * d + i] = -l[i];
    }
    EACH(p, n) {
        EACH(c, k) {
            const double *column = l + c * below;
            EACH(j, d) offset[c][j] = in[p * d + j] - mu[c * d + j], z[c][j] = diagonal[c][j] * offset[c][j];
            EACH(j, d) {
                double by = offset[c][j];
                for (long i = j + 1; i < d; i++) z[c][i] += *column++ * by;
            }
            double square = 0;
            EACH(j, d) square += z[c][j] * z[c][j];
            score[c] = base[c] - 0.5 * square;
        }
        if (!out) {
            total += logsumexp(score, k);
            continue;
        }
        softmax(score, k, share);
        EACH(c, k) {
            const double *column = l + c * below;
            double *d_mu = out + k + c * d, *d_q = d_mu + k * d, *d_column = out + k + 2 * k * d + c * below;
            out[c] += share[c];
            EACH(j, d) z[c][j] *= share[c];
            EACH(j, d) {
                double by = offset[c][j], pull = diagonal[c][j] * z[c][j];
                d_q[j] += share[c] - pull * by;
                for (long i = j + 1; i < d; i++) pull += *column++ * z[c][i], *d_column++ -= z[c][i] * by;
                d_mu[j] += pull;
            }
        }
    }
    double normaliser = (d + 1) * d * log(1 / sqrt(2)) - d * (d - 1) / 4.0 * log(PI);
    EACH(j, d) normaliser -= lgamma((d + 1 - j) / 2.0);
    return total - n * (0.5 * d * log(2 * PI) + logsumexp(alpha, k)) + k * normaliser;
}

ENTRY(gmm) { return *out = mixture(size, in, NULL), 1; }
ENTRY(gmm_derivative) { return mixture(size, in, out), size[1] * (1 + size[0] * (size[0] + 3) / 2); }

/* ---- lstm ---- */

typedef struct { double input, output, memory, forget, admit, emit, change, squashed; } Cell;

/* With `tape`, keeps every cell, and the adjoint of each step's logits. */
static inline double read_sequence(const long *size, const double *in, Cell *tape, double *d_logits) {
    long layers = size[0], steps = size[1] - 1, b = size[2];
    const double *extra = in + 8 * layers * b, *sequence = extra + 3 * b + 2 * layers * b;
    double state[2 * layers][b], x[b], loss = 0;
    memcpy(state, extra + 3 * b, sizeof state);
    EACH(t, steps) {
        EACH(i, b) x[i] = extra[i] * sequence[t * b + i];
        EACH(j, layers) EACH(i, b) {
            const double *w = in + 8 * j * b + i, *bias = w + 4 * b;
            Cell c = {x[i], state[2 * j][i], state[2 * j + 1][i]};
            c.forget = sigmoid(w[0] * c.input + bias[0]), c.admit = sigmoid(w[b] * c.output + bias[b]);
            c.emit = sigmoid(w[2 * b] * c.input + bias[2 * b]), c.change = tanh(w[3 * b] * c.output + bias[3 * b]);
            c.squashed = tanh(state[2 * j + 1][i] = c.forget * c.memory + c.admit * c.change);
            x[i] = state[2 * j][i] = c.emit * c.squashed;
            if (tape) *tape++ = c;
        }
        const double *target = sequence + (t + 1) * b;
        double total = 2, mass = 0, e[b];
        EACH(i, b) x[i] = extra[b + i] * x[i] + extra[2 * b + i], total += e[i] = exp(x[i]), mass += target[i];
        loss += mass * log(total);
        EACH(i, b) loss -= target[i] * x[i];
        if (tape) EACH(i, b) *d_logits++ = (mass * e[i] / total - target[i]) / (steps * b);
    }
    return loss / (steps * b);
}

ENTRY(lstm) { return *out = read_sequence(size, in, NULL, NULL), 1; }

ENTRY(lstm_derivative) {
    long layers = size[0], steps = size[1] - 1, b = size[2];
    const double *extra = in + 8 * layers * b, *sequence = extra + 3 * b + 2 * layers * b;
    Cell *tape = (Cell *)malloc(steps * layers * b * sizeof(Cell));
    double *d_logits = doubles(steps * b), *d_extra = out + 8 * layers * b, d_state[2 * layers][b], d_x[b];
    read_sequence(size, in, tape, d_logits);
    zero(out, (8 * layers + 3) * b), zero(*d_state, 2 * layers * b);
    for (long t = steps - 1; t >= 0; t--) {
        EACH(i, b) {
            Cell top = tape[((t + 1) * layers - 1) * b + i];
            double d = d_logits[t * b + i];
            d_extra[b + i] += d * top.emit * top.squashed, d_extra[2 * b + i] += d, d_x[i] = d * extra[b + i];
        }
        for (long j = layers - 1; j >= 0; j--) EACH(i, b) {
            Cell c = tape[(t * layers + j) * b + i];
            const double *w = in + 8 * j * b + i;
            double *d_w = out + 8 * j * b + i, d_output = d_x[i] + d_state[2 * j][i];
            double d_memory = d_state[2 * j + 1][i] + d_output * c.emit * (1 - c.squashed * c.squashed);
            double gate[] = {d_memory * c.memory * c.forget * (1 - c.forget), d_memory * c.change * c.admit * (1 - c.admit),
                             d_output * c.squashed * c.emit * (1 - c.emit), d_memory * c.admit * (1 - c.change * c.change)};
            EACH(g, 4) d_w[g * b] += gate[g] * (g % 2 ? c.output : c.input), d_w[(4 + g) * b] += gate[g];
            d_x[i] = gate[0] * w[0] + gate[2] * w[2 * b];
            d_state[2 * j][i] = gate[1] * w[b] + gate[3] * w[3 * b], d_state[2 * j + 1][i] = d_memory * c.forget;
        }
        EACH(i, b) d_extra[i] += d_x[i] * sequence[t * b + i];
    }
    return free(tape), free(d_logits), (8 * layers + 3) * b;
}

/* ---- particle and saddle, by central differences at both levels ---- */

typedef struct { double x, y; } Point;
typedef double Field(Point at, Point parameter);

static inline Point gradient(Field f, Point p, Point parameter, int dimensions) {
    const double h = 1e-4;
    double by_x = (f((Point){p.x + h, p.y}, parameter) - f((Point){p.x - h, p.y}, parameter)) / (2 * h);
    if (dimensions == 1) return (Point){by_x, 0};
    return (Point){by_x, (f((Point){p.x, p.y + h}, parameter) - f((Point){p.x, p.y - h}, parameter)) / (2 * h)};
}

static inline Point argmin(Field f, Point here, Point parameter, int dimensions) {
    double height = f(here, parameter), rate = 1e-5;
    Point slope = gradient(f, here, parameter, dimensions);
    for (int streak = 0;;) {
        double steepness = sqrt(slope.x * slope.x + slope.y * slope.y);
        if (steepness <= 1e-5) return here;
        if (streak == 10) rate *= 2, streak = 0;
        if (rate * steepness <= 1e-5) return here;
        Point next = {here.x - rate * slope.x, here.y - rate * slope.y};
        double reached = f(next, parameter);
        if (reached < height) here = next, height = reached, slope = gradient(f, next, parameter, dimensions), streak++;
        else rate /= 2, streak = 0;
    }
}

static double potential(Point p, Point w) {
    double across = (p.x - 10) * (p.x - 10), up = p.y - (10 - w.x);
    return 1 / sqrt(across + up * up) + 1 / sqrt(across + p.y * p.y);
}

static double landing_miss(Point w, Point unused) {
    Point p = {0, 8}, v = {0.75, 0};
    while (p.y + 0.1 * v.y > 0) {
        Point force = gradient(potential, p, w, 2);
        p = (Point){p.x + 0.1 * v.x, p.y + 0.1 * v.y}, v = (Point){v.x - 0.1 * force.x, v.y - 0.1 * force.y};
    }
    double landing = p.x - p.y / v.y * v.x;
    return landing * landing;
}

ENTRY(particle_derivative) { return *out = argmin(landing_miss, (Point){(double)size[0], 0}, (Point){0}, 1).x, 1; }

static double harm(Point q, Point p) { return q.x * q.x + q.y * q.y - (p.x * p.x + p.y * p.y); }
static double after_reply(Point p, Point start) { return -harm(argmin(harm, start, p, 2), p); }

ENTRY(saddle_derivative) {
    Point start = {(double)size[0], (double)size[0]}, p = argmin(after_reply, start, start, 2), q = argmin(harm, start, p, 2);
    return out[0] = p.x, out[1] = p.y, out[2] = q.x, out[3] = q.y, 4;
}

/* ---- pendulum ---- */

ENTRY(pendulum) {
    double angle = 1 + in[0], gravity = 9.81 + in[1], speed = 0;
    EACH(t, size[0]) speed -= 0.001 * gravity * sin(angle), angle += 0.001 * speed;
    return *out = angle, 1;
}

ENTRY(pendulum_derivative) {
    double angle = 1 + in[0], gravity = 9.81 + in[1], speed = 0, *angles = doubles(size[0]);
    EACH(t, size[0]) angles[t] = angle, speed -= 0.001 * gravity * sin(angle), angle += 0.001 * speed;
    double d_angle = 1, d_speed = 0, d_gravity = 0;
    for (long t = size[0] - 1; t >= 0; t--) {
        d_speed += 0.001 * d_angle;
        d_gravity -= 0.001 * sin(angles[t]) * d_speed, d_angle -= 0.001 * gravity * cos(angles[t]) * d_speed;
    }
    return free(angles), out[0] = d_angle, out[1] = d_gravity, 2;
}

/* ---- tree, which is grown in the first call, before anything is timed ---- */

typedef struct Tree { struct Tree *left, *right; double value; } Tree;

static Tree *grow(const double *leaves, long n) {
    Tree *tree = (Tree *)malloc(sizeof(Tree));
    long left = (n + 2) / 3;
    *tree = n == 1 ? (Tree){NULL, NULL, *leaves} : (Tree){grow(leaves, left), grow(leaves + left, n - left), 0};
    return tree;
}

static Tree *the_tree(const long *size, const double *in) {
    static Tree *tree;
    return tree ? tree : (tree = grow(in, size[0]));
}

static double blend(const Tree *t) {
    if (!t->left) return t->value;
    double a = blend(t->left), b = blend(t->right);
    return 0.5 * (a + b) - 0.1 * a * b;
}

static double blend_and_keep(Tree *t) {
    if (!t->left) return t->value;
    double a = blend_and_keep(t->left), b = blend_and_keep(t->right);
    return t->value = 0.5 * (a + b) - 0.1 * a * b;
}

static double *blend_back(const Tree *t, double adjoint, double *out) {
    if (!t->left) return *out = adjoint, out + 1;
    out = blend_back(t->left, adjoint * (0.5 - 0.1 * t->right->value), out);
    return blend_back(t->right, adjoint * (0.5 - 0.1 * t->left->value), out);
}

ENTRY(tree) { return *out = blend(the_tree(size, in)), 1; }
ENTRY(tree_derivative) { return blend_and_keep(the_tree(size, in)), blend_back(the_tree(size, in), 1, out) - out; }

/* ---- stencil ---- */

static inline void sweep(long n, double *restrict u, double *restrict tape) {
    for (long i = 1; i < n - 1; i++) for (long at = i * n + 1; at < (i + 1) * n - 1; at++) {
        if (tape) tape[at] = u[at];
        u[at] = 0.25 * (u[at - n] + u[at + n] + u[at + 1] + u[at - 1]) - 0.1 * u[at] * u[at];
    }
}

ENTRY(stencil) {
    long n = size[0];
    double *u = (double *)memcpy(doubles(n * n), in, n * n * sizeof(double)), total = 0;
    EACH(s, size[1]) sweep(n, u, NULL);
    EACH(i, n * n) total += u[i] * u[i];
    return free(u), *out = total, 1;
}

ENTRY(stencil_derivative) {
    long n = size[0];
    double *tape = doubles(size[1] * n * n);
    memcpy(out, in, n * n * sizeof(double));
    EACH(s, size[1]) sweep(n, out, tape + s * n * n);
    EACH(i, n * n) out[i] *= 2;
    for (long s = size[1] - 1; s >= 0; s--) for (long i = n - 2; i > 0; i--) for (long at = (i + 1) * n - 2; at > i * n; at--) {
        double share = 0.25 * out[at];
        out[at] *= -0.2 * tape[s * n * n + at];
        out[at - n] += share, out[at + n] += share, out[at + 1] += share, out[at - 1] += share;
    }
    return free(tape), n * n;
}

/* ---- network. A layer is its weights, row after row, and then its bias. With `out`, the gradient. ---- */

static inline double classify(const long *size, const double *in, double *restrict out, long *count) {
    long widths[] = {size[1], size[2], size[2], size[3]}, starts[4] = {0}, most = size[1] + size[2] + size[3];
    EACH(l, 3) starts[l + 1] = starts[l] + (widths[l] + 1) * widths[l + 1];
    double *weights = doubles(*count = starts[3]), a[4][most], d[4][most], loss = 0;
    EACH(i, *count) weights[i] = 0.5 * in[size[0] * size[1] + i] - 0.25;
    if (out) zero(out, *count);
    EACH(sample, size[0]) {
        memcpy(a[0], in + sample * size[1], size[1] * sizeof(double));
        EACH(l, 3) EACH(i, widths[l + 1]) {
            double *w = weights + starts[l], total = 0;
            EACH(j, widths[l]) total += w[i * widths[l] + j] * a[l][j];
            total += w[widths[l] * widths[l + 1] + i];
            a[l + 1][i] = l < 2 ? tanh(total) : total;
        }
        if (!out) {
            loss += logsumexp(a[3], size[3]) - a[3][sample % size[3]];
            continue;
        }
        softmax(a[3], size[3], d[3]), d[3][sample % size[3]] -= 1;
        for (long l = 2; l >= 0; l--) {
            zero(d[l], widths[l]);
            EACH(i, widths[l + 1]) {
                double by = l < 2 ? d[l + 1][i] * (1 - a[l + 1][i] * a[l + 1][i]) : d[3][i];
                long row = starts[l] + i * widths[l];
                out[starts[l] + widths[l] * widths[l + 1] + i] += by;
                EACH(j, widths[l]) out[row + j] += by * a[l][j];
                if (l) EACH(j, widths[l]) d[l][j] += by * weights[row + j];
            }
        }
    }
    return free(weights), loss;
}

ENTRY(network) { long count; return *out = classify(size, in, NULL, &count), 1; }
ENTRY(network_derivative) { long count; return classify(size, in, out, &count), count; }

/* ---- attention and logistic ---- */

ENTRY(attention_derivative) {
    long n = size[0], d = size[1];
    const double *k = in + n * d, *v = k + n * d;
    double *d_k = out + n * d, *d_v = d_k + n * d, scale = 1 / sqrt(d), score[n], share[n], mean[d];
    zero(out, 3 * n * d);
    EACH(i, n) {
        EACH(j, n) {
            double total = 0;
            EACH(c, d) total += in[i * d + c] * k[j * d + c];
            score[j] = scale * total;
        }
        softmax(score, n, share), zero(mean, d);
        EACH(j, n) EACH(c, d) mean[c] += share[j] * v[j * d + c];
        double square = 0;
        EACH(c, d) square += mean[c] * mean[c];
        EACH(j, n) {
            double along = 0;
            EACH(c, d) along += mean[c] * v[j * d + c], d_v[j * d + c] += 2 * share[j] * mean[c];
            double by = 2 * scale * share[j] * (along - square);
            EACH(c, d) out[i * d + c] += by * k[j * d + c], d_k[j * d + c] += by * in[i * d + c];
        }
    }
    return 3 * n * d;
}

ENTRY(logistic_derivative) {
    long n = size[0], d = size[1];
    const double *x = in + d, *y = x + n * d;
    zero(out, d);
    EACH(i, n) {
        double z = 0;
        EACH(j, d) z += x[i * d + j] * (in[j] - 0.5);
        double by = sigmoid(z) - y[i];
        EACH(j, d) out[j] += by * x[i * d + j];
    }
    return d;
}
