/* GNU ld script
   Builds written for Paddle link a library of this name. Oarlock does not need it, so this adds nothing. */
