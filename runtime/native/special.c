/* The special functions that the C library lacks. */

#include <float.h>

#include "nablam.h"

long double logl(long double), fabsl(long double), floorl(long double), ceill(long double);

/* The polygamma function of order n at x > 0, as lang/primitives/special.py has it. `size` gains that of each term. */
static long double climb_polygamma(int n, long double x, long double *size) {
    static const long double bernoulli[] = {1.0L / 6, -1.0L / 30, 1.0L / 42, -1.0L / 30, 5.0L / 66, -691.0L / 2730,
                                            7.0L / 6, -3617.0L / 510, 43867.0L / 798, -174611.0L / 330};
    long double total = 0, power, factorial = 1;
    for (;; x++) {
        power = 1 / x;
        for (int k = 0; k < n; k++) power /= x;
        if (x >= 12 + n) break;
        total += power;
    }
    long double head = n ? power * x / n : -logl(x);
    total += power / 2;
    for (int k = 1; k <= 10; k++) {
        power *= k == 1 ? (n + 1) / (2 * x) : (n + 2 * k - 2) * (n + 2 * k - 1) / ((2 * k - 1) * 2 * k * x * x);
        total += bernoulli[k - 1] * power;
    }
    for (int k = 2; k <= n; k++) factorial *= k;
    *size += factorial * (total + fabsl(head));
    return (n % 2 ? factorial : -factorial) * (total + head);
}

/* High orders, poles, and sums that cancel more digits than a long double has to spare are left to the interpreter. */
double polygamma(Run *run, Place at, double order, double x, Bool is_digamma) {
    if (order >= 0 && order <= 8 && fabs(x) < INFINITY && (x > 0 || x != floor(x))) {
        int n = order, sign = n % 2 ? -1 : 1;
        long double size = 0, y = climb_polygamma(n, x > 0 ? x : x - floorl(x), &size);
        if (x < 0) y = y - sign * climb_polygamma(n, ceill(x) - x, &size) + sign * climb_polygamma(n, 1.0L - x, &size);
        if (size * LDBL_EPSILON <= fabsl(y) * DBL_EPSILON * (LDBL_EPSILON < DBL_EPSILON ? 1 : 16)) return y;
    }
    return ask(run, at, 2, (Word[]){{.f = is_digamma ? x : order}, {.f = x}}).f;
}
