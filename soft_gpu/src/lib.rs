//! A software GPU: an HSA runtime and an interpreter of AMDGPU machine code.
