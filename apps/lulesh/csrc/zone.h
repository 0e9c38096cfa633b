/* A zone's geometry, in the sums and differences of its corners.
 *
 * Corner n has signs s1, s2, s3 along x, y, z. Mode m of a nodal vector is its sum over the
 * corners, each times the signs that the bits of m select. The modes s_a are four times the zone's
 * mean edges, the three s_i s_j and s1 s2 s3 are the hourglass patterns, and the plain sum is
 * never needed. Volume, faces and forces all take far fewer operations in modes than in corners. */

enum { X, Y, Z, AXES };
enum { MODES = 8, TWIST = 7 };

/* The mode s_a, and the mode of the other two signs. Axes count cyclically. */
INLINE int along(int axis) { return 1 << axis % AXES; }
INLINE int across(int axis) { return TWIST ^ along(axis); }

/* The four hourglass modes. */
INLINE int hourglass(int pattern) { return pattern < AXES ? across(pattern) : TWIST; }

typedef struct {
    real at[AXES];
} vector;

INLINE vector plus(vector a, vector b) {
    EACH(c, AXES) a.at[c] += b.at[c];
    return a;
}

INLINE vector minus(vector a, vector b) {
    EACH(c, AXES) a.at[c] -= b.at[c];
    return a;
}

INLINE vector times(real factor, vector a) {
    EACH(c, AXES) a.at[c] *= factor;
    return a;
}

INLINE real dot(vector a, vector b) {
    return a.at[X] * b.at[X] + a.at[Y] * b.at[Y] + a.at[Z] * b.at[Z];
}

INLINE vector cross(vector a, vector b) {
    vector product;
    EACH(c, AXES) {
        int i = (c + 1) % AXES, j = (c + 2) % AXES;
        product.at[c] = a.at[i] * b.at[j] - a.at[j] * b.at[i];
    }
    return product;
}

/* 16 N_a: the normal to the zone's middle surface across `axis`. */
INLINE vector normal(const vector x[MODES], int axis) {
    return cross(x[along(axis + 1)], x[along(axis + 2)]);
}

/* What the warping of the faces adds: the two faces across `axis` have the mean area vector
 * (normal + warp) / 16, and 64 V = x[s_1] . normal_1 + sum over a of x[s_a] . warp_a / 3. */
INLINE vector warp(const vector x[MODES], int axis) {
    return cross(x[across(axis + 2)], x[across(axis + 1)]);
}

INLINE double *element(const lulesh_array *array, int64_t k, int64_t j, int64_t i) {
    return (double *)array->first + k * array->plane + j * array->row + i;
}

/* Ask for each component at `from`. The short loops below load in bursts, which hardware
 * prefetchers follow badly, so the arithmetic loops fetch what the next row will need. */
INLINE void prefetch(const lulesh_array *array, int components, const double *from) {
    EACH(c, components) __builtin_prefetch(from + c * array->component);
}

/* Rows are worked through in strips of this many vectors, in several short loops. One long loop
 * would need more pointers and values than there are registers; a strip stays in the L1 cache. */
enum { STRIP = 32 / LANES, STRIP_ZONES = STRIP * LANES };

/* How many vectors the strip from column i has. */
INLINE int strip_length(const lulesh_block *block, int64_t i) {
    int64_t vectors = (block->size[X] - i + LANES - 1) / LANES;
    return vectors < STRIP ? (int)vectors : STRIP;
}

/* The modes of `nodes` for a strip of zones, whose lowest corners start at `corner`. */
static void load_modes(vector (*restrict modes)[MODES], int count, const lulesh_array *nodes,
                       const double *corner) {
    for (int c = 0; c < AXES; c++, corner += nodes->component) {
        const double *rows[4] = {corner, corner + nodes->row, corner + nodes->plane,
                                 corner + nodes->plane + nodes->row};
        ROLLED for (int64_t s = 0; s < count; s++) {
            real value[MODES];
            EACH(n, MODES) value[n] = load(rows[n / 2] + s * LANES + n % 2);
            EACH(axis, AXES) EACH(n, MODES) {
                if (n & along(axis)) {
                    real low = value[n ^ along(axis)], high = value[n];
                    value[n ^ along(axis)] = high + low;
                    value[n] = high - low;
                }
            }
            EACH(m, MODES - 1) modes[s][m + 1].at[c] = value[m + 1];
        }
    }
}

/* The lanes, from column i on, that are zones of the block and not padding. */
INLINE mask in_block(const lulesh_block *block, int64_t i) {
    return counting_from(i) < (double)block->size[X];
}

/* The zones' numbers in the whole mesh, x fastest. */
INLINE real zone_numbers(const lulesh_block *block, int64_t k, int64_t j, int64_t i) {
    int64_t row = (block->start[Z] + k) * block->edge + block->start[Y] + j;
    return counting_from(row * block->edge + block->start[X] + i);
}

/* Keep, in each lane, the first zone that is `faulty`. */
INLINE real note_fault(real first, mask faulty, real numbers) {
    return least(first, choose(faulty, numbers, splat(INFINITY)));
}
