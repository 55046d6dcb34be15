// The families of operators. FAMILY(name) is a file with one function, `add_name_operators(OperatorTable&)`.
FAMILY(activation)
FAMILY(convolution)
FAMILY(pooling)
FAMILY(normalization)
FAMILY(interpolation)
FAMILY(rearrangement)
