// Everything that a program needs. The manual is docs/reference/library.md.
#pragma once

#include <lockstep/accumulator.hpp>
#include <lockstep/buffer.hpp>
#include <lockstep/communicator.hpp>
#include <lockstep/elastic.hpp>
#include <lockstep/error.hpp>
#include <lockstep/fusion.hpp>
#include <lockstep/interrupt.hpp>
#include <lockstep/options.hpp>
#include <lockstep/recorder.hpp>
#include <lockstep/reduction.hpp>
#include <lockstep/sampler.hpp>
#include <lockstep/store.hpp>
