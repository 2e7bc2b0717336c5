/*
 * descriptors.h
 *	  Having PostgreSQL count the file descriptors that our libraries open.
 */
#ifndef PGF_DESCRIPTORS_H
#define PGF_DESCRIPTORS_H

#include "common/compat.h"

/* Takes all or none.  Neither function throws. */
extern bool pgf_acquire_descriptors(int count);
extern void pgf_release_descriptors(int count);

#endif
