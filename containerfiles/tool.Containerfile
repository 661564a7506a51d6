# A tool's image. patchlab/images/recipe.py adds the FROM line and fills in the names after dollar signs.
USER root
COPY prepare.sh authorities.pem /opt/patchlab/
$prepare
$authorities
$runtimes
$environment
$install
$first_run
$hand_over
ENV HOME=$home
USER $user
