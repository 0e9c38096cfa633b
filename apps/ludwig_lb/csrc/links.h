/* Which of a vector's sites are solid, and which of their links are blocked. */
#ifndef LUDWIG_LB_LINKS_H
#define LUDWIG_LB_LINKS_H
#include "simd.h"

/* The link words of a vector of sites. Lanes past the end of the row count as solid. */
typedef struct {
    words words;
    uint32_t any, all; /* the bits that any lane may have, and that all have */
} lanes;

#define ALL_CLEAR ((lanes){.any = 0})

INLINE lanes lanes_of(const uint32_t *links)
{
    lanes sites;
    uint64_t any = 0, all = ~0ull;
    UNROLLED (int lane = 0; lane < WIDTH; lane += 2) {
        uint64_t two;
        memcpy(&two, links + lane, sizeof two);
        any |= two;
        all &= two;
    }
    memcpy(&sites.words, links, sizeof sites.words);
    sites.any = (uint32_t)(any | any >> 32);
    sites.all = (uint32_t)(all & all >> 32);
    return sites;
}

INLINE bool all_clear(const uint32_t *links, ptrdiff_t k, ptrdiff_t end)
{
    return k + WIDTH <= end && !(links && lanes_of(links + k).any);
}

INLINE words lane_numbers(void)
{
    words numbers = {0};
    UNROLLED (int lane = 0; lane < WIDTH; lane++) numbers[lane] = lane;
    return numbers;
}

INLINE words first_lanes(ptrdiff_t count)
{
    return (words)(lane_numbers() < (uint32_t)count);
}

/* Lanes that are solid where `solid` has a bit, and have no blocked link. */
INLINE lanes solid_lanes(uint32_t solid)
{
    return (lanes){.words = (words)(((1u << lane_numbers()) & solid) != 0) & SOLID, .any = SOLID};
}

INLINE lanes lanes_at(const uint32_t *links, ptrdiff_t k, ptrdiff_t end)
{
    lanes sites = links ? lanes_of(links + k) : ALL_CLEAR;
    if (k + WIDTH > end) {
        const words inside = first_lanes(end - k);
        sites.words = (sites.words & inside) | (SOLID & ~inside);
        sites.any |= SOLID;
    }
    return sites;
}

/* With a constant for `any`, the code for the other bits is never compiled. */
INLINE lanes at_most(lanes sites, uint32_t any)
{
    sites.any = any;
    return sites;
}

INLINE bool any_blocked(lanes sites, int p) { return sites.any >> p & 1; }
INLINE mask blocked(lanes sites, int p) { return has_bit(sites.words, p); }
INLINE mask unblocked(lanes sites, int p) { return has_none(sites.words, 1u << p); }
INLINE mask fluid_lanes(lanes sites) { return has_none(sites.words, SOLID); }

INLINE void store_fluid(lanes sites, real *at, vec v)
{
    if (sites.any & SOLID)
        store_where(fluid_lanes(sites), at, v);
    else
        store(at, v);
}

#endif
