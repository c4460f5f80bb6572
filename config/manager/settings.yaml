# The settings of the operator. Every one is optional.
{}
