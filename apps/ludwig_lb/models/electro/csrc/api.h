/* What Python sees of the electrokinetic kernels. docs/electrokinetics.md has the equations. */
#ifndef LUDWIG_LB_ELECTRO_API_H
#define LUDWIG_LB_ELECTRO_API_H
#include "apps/ludwig_lb/csrc/api.h"

enum { ELECTRO_SPECIES = 2 };

/* The potential, in units of kT/e, is psi = chi - applied . x, so that chi is periodic. */
typedef struct {
    double charge_unit, temperature; /* e and kT */
    double valency[ELECTRO_SPECIES], diffusivity[ELECTRO_SPECIES];
    double applied[3];
    double permittivity, contrast; /* epsilon = permittivity (1 - contrast phi) */
    /* What an ion's free energy gains for each unit of phi: in kT, and as an energy. */
    double solvation[ELECTRO_SPECIES], solvation_energy[ELECTRO_SPECIES];
    lb_array chi, ions;
    lb_array phi, potentials; /* absent in a single fluid; mu of phi alone, and then its stress */
    lb_array u;               /* absent without flow */
    lb_array links;           /* absent if nothing blocks a face */
} electro;

enum electro_terms { ELECTRO_SOURCES = 1, ELECTRO_OPERATOR = 2 };

/* Gauss's law, over epsilon, is "operator on chi = sources", where the sources are the charges and
 * the applied field's term. Write the sources, minus the operator, or their sum. On a face, epsilon
 * is the mean of the two sites; with `centred`, the site's own plus half its centred difference. */
void electro_gauss(const electro *, int terms, int centred, const lb_array *chi,
                   const lb_array *out, const lb_box *);

/* What the ions' kernel finds on its way. */
typedef struct {
    double turnover; /* with `watch`, the largest share of a site's ions that crossed its faces */
    double probe;    /* not finite as soon as a density is not */
} electro_findings;

/* The doubles of scratch that each thread needs in electro_move_ions. */
ptrdiff_t electro_scratch(const lb_box *);

/* Write to `next` the densities after this `fraction` of a time step. */
void electro_move_ions(const electro *, const lb_array *next, double fraction, int watch,
                       double *scratch, const lb_box *, electro_findings *);

/* Write q E - phi grad mu - n grad s at all sites, and add it to the three of `net`. */
void electro_body_force(const electro *, const lb_array *force, const lb_box *, lb_sum *net);

/* Write minus the divergence of the whole stress at all sites. It needs two layers of chi. */
void electro_stress_force(const electro *, const lb_array *force, const lb_box *);

/* Add what the ions and the field give to mu. */
void electro_add_to_mu(const electro *, const lb_box *);

/* For the colloids, each table has a row for each copy. `owner` has 1 + the copy on a site, or 0. */

/* Count a copy's owned sites, and its faces to owned fluid sites. */
void electro_count(const electro *, const lb_array *owner, const lb_box *, double *sites_and_faces);

/* Add a share of each species to the fluid for each such face, unless that makes a density
 * negative, and add up what has been `placed`. */
void electro_share(const electro *, const lb_array *owner, const lb_box *, const double *shares,
                   double *placed);

/* Give each copy's sites its densities. */
void electro_fill(const electro *, const lb_array *owner, const lb_box *, const double *densities);

/* Add up the force on each copy's sites. */
void electro_weigh(const electro *, const lb_array *owner, const lb_box *, const lb_array *force,
                   double *forces);

#endif
