// An edge-preserving Markov random field for a 2D or 3D image.
//
// The difference across each link between neighbouring pixels has a uniformly boosted normal (UBN)
// density, proportional to u + normal(d | 0, s): nearly always close to 0, and now and then of any size.
// The image is flattened, so that a pixel's next neighbour on an axis lies `stride` places on.
data {
  int<lower=1> pixels;
  vector[pixels] y;                  // the image, standardised
  vector<lower=0>[pixels] sigma;     // its noise SD, which is large where a pixel is missing

  int<lower=0, upper=3> axes;
  array[axes] int<lower=2> length;
  array[axes] int<lower=1> stride;
  vector<lower=0>[axes] s;           // for each axis, since voxels need not be cubes
  vector<lower=0>[axes] u;

  // ADVI begins at 0 with SD 1, which would break every link when s is small.
  // These move that beginning, and leave the model as it is.
  vector[pixels] start;
  real<lower=0> start_sd;
}
transformed data {
  // log(normal(d | 0, s) / u) = edge_cost - stiffness * d^2
  vector[axes] edge_cost = -log(u .* s * sqrt(2 * pi()));
  vector[axes] stiffness = 0.5 * inv_square(s);

  array[axes] vector[pixels] linked;  // 0 for the last pixel of a line, which has no next neighbour
  for (a in 1:axes)
    for (i in 1:pixels)
      linked[a, i] = ((i - 1) %/% stride[a]) % length[a] < length[a] - 1;
}
parameters {
  vector<offset=start, multiplier=start_sd>[pixels] mu;  // the noise-free image
}
model {
  y ~ normal(mu, sigma);
  for (a in 1:axes) {
    int links = pixels - stride[a];
    vector[links] d = tail(mu, links) - head(mu, links);
    target += dot_product(head(linked[a], links), log1p_exp(edge_cost[a] - stiffness[a] * square(d)));
  }
}
